import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

export const median = (values) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) / 2)];
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const say = (line) => console.error(line);

export async function seconds(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export async function until(look, everyMs = 100) {
  while (!(await look())) await sleep(everyMs);
}

/** So that one side is not timed while controllers are still at work on what the other did. */
export async function machineCalm() {
  const read = (what) =>
    sum(cpus().map(({ times }) => (what ? times[what] : sum(Object.values(times)))));
  for (let tries = 0; tries < 20; tries++) {
    const [idle, all] = [read('idle'), read()];
    await sleep(700);
    if ((read('idle') - idle) / (read() - all) > 0.6) return;
  }
}

export function printTable(title, rows) {
  const show = (cell) =>
    typeof cell === 'number'
      ? Number(cell.toPrecision(3)).toLocaleString('en', { maximumFractionDigits: 4 })
      : cell;
  const lines = [
    Object.keys(rows[0]),
    Object.keys(rows[0]).map(() => '---'),
    ...rows.map((row) => Object.values(row).map(show)),
  ];
  console.log(`\n${title}\n\n${lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}`);
}
