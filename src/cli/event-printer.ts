import { jsonLines, rawEvents, type Staged } from '../read/staging.js';
import { print, printLines } from './output.js';
import { EventLines } from './terminal/event-lines.js';
import { colorsFor } from './terminal/text.js';

/** JSON may hold these raw, but a terminal would act on them. */
const TERMINAL_CONTROLS = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

/** JSON that means the same, and is safe to show if stdout is a terminal. */
export function inertJson(json: string): string {
  if (!process.stdout.isTTY) return json;
  return json.replace(TERMINAL_CONTROLS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Prints batches of events to stdout, as JSON lines or for people. */
export class EventPrinter {
  readonly #lines: EventLines | undefined;

  constructor(
    private readonly pipeline: string,
    { json, withHeadings }: { json?: boolean; withHeadings?: boolean },
  ) {
    const width = process.stdout.isTTY ? process.stdout.columns || undefined : undefined;
    this.#lines = json ? undefined : new EventLines(colorsFor(process.stdout), { width, withHeadings });
  }

  async print(staged: Staged): Promise<void> {
    const lines = this.#lines;
    if (!lines) {
      for await (const text of jsonLines(staged, this.pipeline)) await print(inertJson(text));
      return;
    }
    const { snapshots, shapeChanges } = staged.batch;
    await printLines(shapeChanges.flatMap((change) => lines.ofShape(snapshots.at(-1)!, change)));
    for await (const events of rawEvents(staged, this.pipeline)) {
      await printLines(events.flatMap((event) => lines.ofEvent(event)));
    }
  }
}
