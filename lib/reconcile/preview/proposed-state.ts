import type { Cluster } from '../../kube/cluster.ts';
import type { Entry } from '../../kube/inventory.ts';
import type { Wanted } from '../../kube/wanted.ts';
import type { ServiceList, ValuesLayer } from '../../resources/bundle.ts';
import type { Removals } from '../../resources/removals.ts';
import type { Progress, Source, SpaceState, SpaceView } from '../state.ts';

/** A source as it would be, with all that a pass would ask of it. */
export interface Proposal {
  source: Source;
  wanted: Wanted[];
  removals: Removals;
  services?: { list: ServiceList; salt: string };
  /** Those of its present values that are not secret, and so may stand on the old side of a diff. */
  formerValues: ValuesLayer[];
}

/** One space's share of a plan. */
export interface Preview {
  proposals: Proposal[];
  adopt: boolean;
  /** Whoever asked may not read secrets. */
  guarded: boolean;
}

/** A space's state with proposals in place of their sources. It records nothing. */
export class ProposedState implements SpaceState {
  readonly #real: SpaceState;
  readonly #proposals: Map<string, Proposal>;
  readonly #view: SpaceView;

  constructor(real: SpaceState, { space, sources }: SpaceView, proposals: Proposal[]) {
    this.#real = real;
    this.#proposals = new Map(proposals.map((proposal) => [proposal.source.uid, proposal]));
    this.#view = {
      space,
      sources: [
        ...sources.filter(({ uid }) => !this.#proposals.has(uid)),
        ...proposals.map(({ source }) => source),
      ],
    };
  }

  async read(): Promise<SpaceView> {
    return this.#view;
  }

  progress(sources: Source[]): Promise<Map<string, Progress>> {
    return this.#real.progress(sources);
  }

  inventory(source: Source): Promise<Entry[]> {
    return this.#real.inventory(source);
  }

  async wanted(source: Source): Promise<Wanted[]> {
    return this.#proposals.get(source.uid)?.wanted ?? this.#real.wanted(source);
  }

  async services(source: Source): Promise<{ list: ServiceList; salt: string }> {
    return this.#proposals.get(source.uid)?.services ?? this.#real.services(source);
  }

  async removals(source: Source): Promise<Removals> {
    return this.#proposals.get(source.uid)?.removals ?? this.#real.removals(source);
  }

  chart(digest: string): Promise<Buffer> {
    return this.#real.chart(digest);
  }

  async save(): Promise<void> {}

  async announce(): Promise<void> {}

  connect(): Promise<Cluster> {
    return this.#real.connect();
  }
}
