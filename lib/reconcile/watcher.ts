import type { Claim, Leftover } from '../kube/prune-guards.ts';
import type { Desires } from './desires.ts';
import type { Source, SpaceState, SpaceView } from './state.ts';

/** How long a pass may go on acting on what it last read. */
const MAX_AGE_MS = 2000;

/** Keeps a pass's picture of its space and sources fresh, however long the pass takes. */
export class Watcher {
  readonly #state: SpaceState;
  #view: Promise<SpaceView> | undefined;
  #readAt = 0;
  #claims: Promise<Claim[]> | undefined;

  constructor(state: SpaceState) {
    this.#state = state;
  }

  reread(): Promise<SpaceView> {
    this.#readAt = Date.now();
    this.#claims = undefined;
    this.#view = this.#state.read();
    return this.#view;
  }

  view(): Promise<SpaceView> {
    return this.#view && Date.now() - this.#readAt < MAX_AGE_MS ? this.#view : this.reread();
  }

  /** False once the source was edited or deleted, stopped selecting this space, or is held. */
  async stillAsks({ uid, revision, goal, inputs }: Source): Promise<boolean> {
    const now = (await this.view()).sources.find((source) => source.uid === uid);
    return now?.revision === revision && now.goal === goal && now.inputs === inputs && !now.hold;
  }

  async claims(desires: Desires): Promise<Claim[]> {
    const { sources } = await this.view();
    this.#claims ??= this.#collectClaims(sources, desires);
    return this.#claims;
  }

  /** What other sources have kept, or left by deselecting the space, or are still to delete. */
  async leftovers(asking: Source): Promise<Leftover[]> {
    const leftovers: Leftover[] = [];
    for (const source of (await this.view()).sources.filter(({ uid }) => uid !== asking.uid)) {
      for (const entry of await this.#state.inventory(source)) {
        const wanted = source.goal === 'Apply' && !entry.dropped;
        if (!entry.applied || wanted || entry.failure?.reason === 'Terminating') continue;
        leftovers.push({
          source: source.name,
          ref: entry,
          stays: source.goal !== 'Delete' || entry.kept !== undefined,
        });
      }
    }
    return leftovers;
  }

  async #collectClaims(sources: Source[], desires: Desires): Promise<Claim[]> {
    const claims: Claim[] = [];
    for (const source of sources.filter(({ goal }) => goal === 'Apply')) {
      claims.push(...(await desires.claimsOf(source)));
    }
    return claims;
  }
}
