import type { z } from 'zod';
import type { CodeEntry } from '../errors/codes.js';
import { errorCodes } from '../errors/error.js';
import type { SinkDriver } from './sink.js';

/** What a sink's settings are relative to. */
export interface SinkPlace {
  pipeline: string;
  baseFolder: string;
}

/** What `--to` gave, read. */
export interface ParsedTarget {
  /** These two make the sink's name, so they must never change for one target, and hold no credential. */
  label: string;
  identity: string;
  /** As under `sinks:` in the settings file, less `type`. */
  settings: Record<string, unknown>;
}

/** All that the rest of lakewake knows of a kind of sink. Every command loads it, so import heavy code in `driver`. */
export interface SinkType<Schema extends z.ZodObject = z.ZodObject, Code extends string = string> {
  /** Its own settings, with its name in the registry as the literal `type`. */
  settings: Schema;
  /** Other names for it, as `type` and as the scheme of `--to`. */
  aliases?: string[];
  codes?: Record<Code, CodeEntry>;
  /** For `init`: a sink's name, and its settings as YAML on one line. */
  example: { name: string; settings: string };
  target?: {
    /** For people, such as `kafka://host:port`. */
    form: string;
    /** `text` is what follows `scheme:`. */
    parse(text: string, workingFolder: string, scheme: string): ParsedTarget;
  };
  driver(settings: z.output<Schema>, place: SinkPlace): SinkDriver;
}

export function defineSink<Schema extends z.ZodObject, Code extends string = never>(
  type: SinkType<Schema, Code>,
): SinkType<Schema, Code> {
  Object.assign(errorCodes, type.codes);
  return type;
}
