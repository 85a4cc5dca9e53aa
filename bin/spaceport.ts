#!/usr/bin/env node
import { createProgram } from '../lib/cli/program.ts';
import type { Terminal } from '../lib/cli/session.ts';
import { messageOf } from '../lib/resources/refusal.ts';
import { localCommand } from './local.ts';

const terminal: Terminal = {
  env: process.env,
  get stdin() {
    return process.stdin;
  },
  out: (line) => console.log(line),
  err: (line) => console.error(line),
};

try {
  await createProgram(terminal).addCommand(localCommand(terminal)).parseAsync();
} catch (error) {
  for (const line of messageOf(error).split('\n')) console.error(`error: ${line}`);
  process.exitCode = 1;
}
