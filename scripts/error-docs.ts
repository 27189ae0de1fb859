// Writes docs/errors.md from the table of error codes: npx tsx scripts/error-docs.ts
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { remedyFor, type Policy } from '../src/errors/codes.js';
import { errorCodes } from '../src/errors/error.js';
import '../src/sinks/registry.js';

export const ERRORS_PAGE = fileURLToPath(new URL('../docs/errors.md', import.meta.url));

const INTRODUCTION = `# Errors

<!-- Made from src/errors/codes.ts and each sink's codes by \`npx tsx scripts/error-docs.ts\`. -->

Every expected error has a stable code. It is the \`code\` field in the log and in \`lakewake status --json\`, and the
\`code\` label in the metrics. A message names the table, column, key and snapshot where it can, and may give a more
exact remedy than this page. The scope says whose fault it is: a table's, the sink's, the lake's or the process's.
The [runbook](runbook.md) has the procedures.`;

const SECTIONS: Record<Policy, string> = {
  stop: `## Errors that stop a sink

The sink stays at its last committed offset, and other sinks go on. Once the cause is mended, \`lakewake resume\` or a
restart tries again. A command that meets one exits with 1.`,
  retry: `## Errors that are retried

The daemon tries again for as long as it runs. \`run --once\` [gives up](runbook.md#when-run-exits) and exits with 1.`,
  usage: `## Errors of usage or settings

A command that meets one exits with 2. In a daemon, one that concerns a single sink stops that sink.`,
};

export async function errorsPage(): Promise<string> {
  const cell = (text: string) => text.replaceAll('|', '\\|');
  const codes = Object.entries(errorCodes).sort(([first], [second]) => (first < second ? -1 : 1));
  const sections = Object.entries(SECTIONS).map(([policy, heading]) => {
    const rows = codes
      .filter(([, entry]) => entry.policy === policy)
      .map(
        ([code, { scope, meaning, remedy }]) =>
          `| \`${code}\` | ${scope} | ${cell(meaning)} | ${cell(remedyFor(remedy))} |`,
      );
    return [`${heading}\n`, '| Code | Scope | Meaning | What to do |', '|---|---|---|---|', ...rows].join('\n');
  });
  const options = { ...(await resolveConfig(ERRORS_PAGE)), parser: 'markdown' };
  return format([INTRODUCTION, ...sections].join('\n\n'), options);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(ERRORS_PAGE, await errorsPage());
