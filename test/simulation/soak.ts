import { Command, InvalidArgumentError, Option } from 'commander';
import { loadWithout, SAFEGUARDS } from './sabotage.ts';

function whole(text) {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, 1 or more.');
}

const { from, seeds, without, bail, trace } = new Command('npm run soak --')
  .option('--from <seed>', 'the first seed', whole, 1)
  .option('--seeds <count>', 'how many to run', whole, 1000)
  .addOption(
    new Option('--without <safeguard>', 'take one away first').choices(Object.keys(SAFEGUARDS)),
  )
  .option('--bail', 'stop at the first seed that fails')
  .option('--trace', 'print all that happens')
  .parse()
  .opts();

if (without) loadWithout(without);
await import('./platform.ts');
const { tell } = await import('./story.ts');

const totals = {};
let [ran, failed] = [0, 0];
for (; ran < seeds && !(bail && failed); ran++) {
  const { objections, counts } = await tell(from + ran, trace && console.log).catch((error) => ({
    objections: [error.stack],
    counts: {},
  }));
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  if (objections.length === 0) continue;
  failed++;
  console.log(`seed ${from + ran}: ${[...new Set(objections)].slice(0, 3).join('; ')}`);
}
console.log(
  Object.entries(totals)
    .map(([name, count]) => `${name} ${count}`)
    .join(', '),
);
console.log(`${failed} of ${ran} seeds failed`);
process.exitCode = failed > 0 ? 1 : 0;
