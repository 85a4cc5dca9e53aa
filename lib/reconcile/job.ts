import { type Entry, widen } from '../kube/inventory.ts';
import type { Wanted } from '../kube/wanted.ts';
import { sameJson, without } from '../resources/json.ts';
import { type ObjectRef, objectKey } from '../resources/manifest.ts';
import { noticesFor, type Snapshot } from './notices.ts';
import type { Progress, Source, SpaceFacts, SpaceState } from './state.ts';

export type JobKind = 'start' | 'continue' | 'recheck';

/** One source's turn in a pass: what was recorded before, and what is to be recorded next. */
export class Job {
  readonly source: Source;
  readonly kind: JobKind;
  progress: Progress;
  wanted: Wanted[] = [];
  /** The working copy. Until `prepare`, the recorded inventory has not even been read. */
  inventory: Entry[] | undefined;
  readonly #state: SpaceState;
  readonly #before: Snapshot;
  #recorded: Snapshot;

  constructor(
    state: SpaceState,
    source: Source,
    space: SpaceFacts,
    kind: JobKind,
    recorded?: Progress,
  ) {
    this.#state = state;
    this.source = source;
    this.kind = kind;
    this.#before = { progress: recorded, inventory: [] };
    this.#recorded = this.#before;
    const { revision, goal } = source;
    // A space that was registered again has yet to say which cluster it is.
    const clusterUID = space.clusterUID ?? recorded?.clusterUID;
    const fresh = { revision, goal, clusterUID, attempts: 0, waits: 0 };
    this.progress =
      recorded && kind !== 'start'
        ? recorded
        : { ...fresh, state: 'Running', updatedAt: Date.now() };
    // The cluster was replaced under the same name, and nothing that was known of it holds.
    if (recorded && recorded.clusterUID !== clusterUID) this.inventory = [];
  }

  /** Records every object that the job may create, before it creates any. */
  async prepare(): Promise<void> {
    const { source } = this;
    this.wanted = source.goal === 'Apply' ? await this.#state.wanted(source) : [];
    this.#before.inventory = await this.#state.inventory(source);
    const removals = await this.#state.removals(source);
    const inventory = widen(this.inventory ?? this.#before.inventory, this.wanted, removals);
    if (!this.progress.resume) for (const entry of inventory) entry.failure = undefined;
    this.inventory = inventory;

    const known = new Set(this.#before.inventory.map(objectKey));
    if (this.kind === 'start' || inventory.some((entry) => !known.has(objectKey(entry)))) {
      await this.#record({ ...this.progress, state: 'Running' });
    }
  }

  /** Writes nothing and announces nothing if the job found everything as it was. */
  async finish(progress: Progress, repaired: ObjectRef[] = []): Promise<void> {
    const { progress: old } = this.#recorded;
    const same = old && sameJson(without(old, 'updatedAt'), without(progress, 'updatedAt'));
    if (!same || this.#changedInventory()) await this.#record(progress);
    for (const notice of noticesFor(this.#before, this.#recorded, repaired)) {
      await this.#state.announce(this.source, notice);
    }
  }

  #changedInventory(): Entry[] | undefined {
    const replaced = this.#recorded.progress?.clusterUID !== this.progress.clusterUID;
    return replaced || !sameJson(this.inventory ?? [], this.#recorded.inventory)
      ? this.inventory
      : undefined;
  }

  async #record(progress: Progress): Promise<void> {
    await this.#state.save(this.source, progress, this.#changedInventory());
    this.progress = progress;
    this.#recorded = { progress, inventory: structuredClone(this.inventory ?? []) };
  }
}
