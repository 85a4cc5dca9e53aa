import type { ReactNode } from 'react';
import { useOverviews } from '../api/queries.ts';
import { Choice } from './filters.tsx';
import { Loaded } from './page.tsx';

export function SpacePicker({
  group,
  ...choice
}: {
  group: string;
  value?: string;
  onChange?(name: string): void;
}): ReactNode {
  return (
    <Loaded query={useOverviews(group)}>
      {([{ spaces = [] } = {}]) => (
        <Choice
          label="Space"
          name="space"
          {...choice}
          options={[
            ['', spaces.length > 0 ? 'Choose one' : 'This group has none'],
            ...spaces.map(({ name, phase }): [string, string] => [
              name,
              phase === 'Active' ? name : `${name} (${phase})`,
            ]),
          ]}
        />
      )}
    </Loaded>
  );
}
