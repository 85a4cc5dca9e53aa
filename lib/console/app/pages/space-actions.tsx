import { type ReactNode, useState } from 'react';
import type { SourceObjects } from '../../../resources/binding.ts';
import type { Space } from '../../../resources/space.ts';
import { useMay } from '../api/caller.ts';
import { SELDOM, useList } from '../api/queries.ts';
import { path, request, resourceRoute } from '../api/request.ts';
import { Act, Ask } from '../parts/dialog.tsx';
import { Choice, Field } from '../parts/filters.tsx';
import { Loaded } from '../parts/page.tsx';
import { Table } from '../parts/table.tsx';

function patch({ metadata: { namespace, name, uid } }: Space, spec: object): Promise<unknown> {
  return request(resourceRoute('spaces', namespace, name), {
    method: 'PATCH',
    body: { metadata: { uid }, spec },
  });
}

function Doomed({ space: { metadata } }: { space: Space }): ReactNode {
  const [chosen, choose] = useState('');
  return (
    <Loaded
      query={useList<SourceObjects>(
        path`/spaces/${metadata.name}/objects`,
        { group: metadata.namespace },
        SELDOM,
      )}
    >
      {(sources) => (
        <>
          <Choice
            label="Source"
            name="source"
            value={chosen}
            onChange={choose}
            options={[
              ['', 'Choose one'],
              ...new Set(sources.map(({ source }) => source)),
              ['*', 'Every source, later ones included'],
            ]}
          />
          <Table
            label="Objects"
            size={8}
            rows={sources
              .filter(({ source }) => chosen === '*' || source === chosen)
              .flatMap(({ source, objects }) => objects.map((each) => ({ source, ...each })))}
            keyOf={(row) => JSON.stringify(row)}
            empty={chosen ? 'It has no objects here.' : 'What would be deleted is listed here.'}
            columns={[
              [
                'Object',
                ({ kind, namespace, name }) => [kind, namespace, name].filter(Boolean).join('/'),
                'long',
              ],
              ['Will be', (row) => (row.protected ? 'kept' : 'deleted')],
            ]}
          />
          <Field label={`Type ${metadata.name} to confirm`} required pattern={metadata.name} />
        </>
      )}
    </Loaded>
  );
}

function Teardown({ space }: { space: Space }): ReactNode {
  const run = async (form: FormData): Promise<unknown> => {
    const source = form.get('source');
    if (!source) throw new Error('Choose a source first.');
    return patch(space, {
      teardown:
        source === '*'
          ? { all: true }
          : { sources: [...new Set([...(space.spec.teardown?.sources ?? []), source])] },
    });
  };
  return (
    <Ask
      label="Tear down…"
      title={`Tear down on ${space.metadata.name}`}
      confirm="Delete these objects"
      danger
      run={run}
    >
      <p>
        This deletes what a source has put on the cluster, whatever its deletion policy, and keeps
        it off.
      </p>
      <Doomed space={space} />
    </Ask>
  );
}

export function TeardownNotice({ space }: { space: Space }): ReactNode {
  const [{ teardown }, may] = [space.spec, useMay()];
  return (
    (teardown?.all || Boolean(teardown?.sources?.length)) && (
      <div className="notice warn">
        <span>
          Torn down here: {teardown?.all ? 'every source' : teardown?.sources?.join(', ')}.
        </span>
        {may('Admin', space.metadata.namespace) && (
          <Ask
            label="Undo…"
            title="Undo the teardown"
            confirm="Apply them again"
            run={() => patch(space, { teardown: null })}
          >
            <p>Every source that selects this space is applied to it again.</p>
          </Ask>
        )}
      </div>
    )
  );
}

export function SpaceActions({
  space,
  onWarning,
}: {
  space: Space;
  onWarning(text: string): void;
}): ReactNode {
  const [{ name, namespace: group }, may] = [space.metadata, useMay()];
  return (
    <>
      {may('Admin', group) && (
        <Act
          label={space.spec.suspend ? 'Resume' : 'Suspend'}
          run={() => patch(space, { suspend: space.spec.suspend ? null : true })}
        />
      )}
      {may('Admin', group) && <Teardown space={space} />}
      {may('FleetAdmin') && (
        <Ask
          label="Deregister…"
          title={`Deregister ${name}`}
          confirm="Deregister"
          danger
          run={() =>
            request(path`/spaces/${name}`, { method: 'DELETE', query: { group }, onWarning })
          }
        >
          <ol>
            <li>
              The access grant, or the agent's credential, is removed. Spaceport can no longer reach
              the cluster.
            </li>
            <li>The space is soft-deleted. Its history stays, and it can be registered again.</li>
            <li>Nothing on the cluster is touched. Workloads keep running.</li>
            <li>
              Its environments are not deleted. They show “Space deregistered” until you re-bind
              them.
            </li>
          </ol>
          <p className="quiet">To remove what Spaceport has put there, tear it down first.</p>
        </Ask>
      )}
    </>
  );
}
