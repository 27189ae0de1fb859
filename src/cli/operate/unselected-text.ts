import type { Unselected } from '../../offsets/record.js';

/** What a sink still has of a table, and how to be rid of it. `flags` choose the sink. */
export function unselectedNote({ table, kind, place, refusal }: Unselected, flags: string): [string, string] {
  const fact = `${table} is no longer selected or in the lake, and`;
  switch (kind) {
    case 'topic':
      return [
        `${fact} its topic ${place} is still there.`,
        "To remove its events, delete the topic with Kafka's tools.",
      ];
    case 'adopted':
      return [`${fact} ${place} still holds rows.`, 'That table was adopted, so it is yours to empty or drop.'];
    case 'table':
      return [
        refusal
          ? `${fact} was not pruned. ${refusal}`
          : `${fact} ${place === table ? '' : `${place} `}still holds rows.`,
        `To drop it, run \`lakewake verify --repair --prune ${flags}\`.`,
      ];
  }
}
