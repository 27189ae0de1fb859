import { spawn } from 'node:child_process';
import { closeAfterTest } from './cleanup.js';

export interface CliOptions {
  cwd?: string;
  env?: Record<string, string | undefined>;
}

/** Starts a program, and kills it when the test ends if it still runs. */
export function startProcess(program: string, args: string[], { cwd, env }: CliOptions = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, NODE_ENV: undefined, ...env }, stdio: 'pipe' });
  const running = {
    child,
    stdout: '',
    stderr: '',
    /** Resolves when the process has ended and its output is whole. */
    exited: new Promise<{ code: number | null; signal: string | null; stdout: string; stderr: string }>((resolve) =>
      child.on('close', (code, signal) => resolve({ code, signal, stdout: running.stdout, stderr: running.stderr })),
    ),
    kill(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return running.exited;
    },
  };
  child.stdout.setEncoding('utf8').on('data', (text) => (running.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (running.stderr += text));
  closeAfterTest(() => running.kill('SIGKILL'));
  return running;
}

/** Starts the built command, or another build of it. */
export function startLakewake(args: string[], options?: CliOptions, bin = process.env.LAKEWAKE_TEST_BIN!) {
  const preload = process.env.LAKEWAKE_TEST_PRELOAD;
  return startProcess(process.execPath, [...(preload ? ['--require', preload] : []), bin, ...args], options);
}

/** Runs the built command to its end. */
export function lakewake(args: string[], options?: CliOptions) {
  return startLakewake(args, options).exited;
}

/** Runs a command line that lakewake has suggested, in a shell. */
export function paste(command: string, { cwd, env }: CliOptions) {
  const NODE_OPTIONS = `--require ${JSON.stringify(process.env.LAKEWAKE_TEST_PRELOAD)}`;
  return startProcess('sh', ['-c', command], { cwd, env: { NODE_OPTIONS, ...env } }).exited;
}

export function jsonLines(text: string) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
