import { Command } from 'commander';
import { applyCommand } from './apply.ts';
import { kubeconfigCommand } from './kubeconfig.ts';
import { registerCommand } from './register.ts';
import type { Terminal } from './session.ts';

export function createProgram(terminal: Terminal): Command {
  return new Command('spaceport')
    .description(
      'Keep fleets of Kubernetes clusters in their declared state. For all that is not here, use kubectl.',
    )
    .addCommand(applyCommand(terminal))
    .addCommand(registerCommand(terminal))
    .addCommand(kubeconfigCommand(terminal));
}
