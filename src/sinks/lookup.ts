import type { SinkType } from './sink-type.js';
import * as registry from './registry.js';

export type SinkTypeName = keyof typeof registry;

declare module '../errors/error.js' {
  interface CodeSets {
    sinks: { [Name in SinkTypeName]: keyof NonNullable<(typeof registry)[Name]['codes']> }[SinkTypeName];
  }
}

export const SINK_TYPES: Record<SinkTypeName, SinkType> = registry;

/** The registry's name for a type or one of its aliases, in any case. */
export function sinkTypeNamed(text: string): SinkTypeName | undefined {
  const names = Object.keys(SINK_TYPES) as SinkTypeName[];
  return names.find((name) => [name, ...(SINK_TYPES[name].aliases ?? [])].includes(text.toLowerCase()));
}
