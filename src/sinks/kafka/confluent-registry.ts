// Confluent's REST API: https://docs.confluent.io/platform/current/schema-registry/develop/api.html
import { z } from 'zod';
import { LakewakeError } from '../../errors/error.js';
import { redact, registerSecret } from '../../errors/secrets.js';
import type { SchemaRegistry } from '../../events/avro/schema-registry.js';
import type { AvroType } from '../../events/avro/types.js';
import { basicAuthorization, isPassing, send, startOf, whyUnanswered } from '../../util/http.js';
import { parseJson } from '../../util/json.js';
import type { KafkaSettings } from './settings.js';

const MEDIA_TYPE = 'application/vnd.schemaregistry.v1+json';
const LIMITS = { timeoutMs: 30_000, maxReplyBytes: 16 << 20 };
/** Stands for the id of a schema that a trial did not register. */
const UNREGISTERED = 0;

const withId = z.object({ id: z.int() });
const withSchema = z.object({ schema: z.string(), schemaType: z.string().default('AVRO') });
const verdict = z.object({ is_compatible: z.boolean(), messages: z.array(z.string()).default([]) });
const failure = z.object({ error_code: z.int(), message: z.string().default('') });

/** `register` adds schemas, `try` asks whether they would be taken, and `read` only looks them up. */
export type RegistryUse = 'register' | 'try' | 'read';

function avroIn(found: z.output<typeof withSchema> | undefined): AvroType | undefined {
  return found?.schemaType === 'AVRO' ? (parseJson(found.schema) as AvroType | undefined) : undefined;
}

function refused(subject: string, why: string): LakewakeError {
  const message = `The schema registry refused a new schema for ${subject}: ${redact(startOf(why, 1000))}`;
  return new LakewakeError('SCHEMA_REFUSED', message);
}

export class ConfluentRegistry implements SchemaRegistry {
  readonly guardsMeaning: boolean;
  readonly #base: URL;
  readonly #headers: Record<string, string> = { accept: `${MEDIA_TYPE}, application/json`, 'content-type': MEDIA_TYPE };

  constructor(
    { url, username, password = '', allow_new_meaning }: NonNullable<KafkaSettings['schema_registry']>,
    private readonly use: RegistryUse,
    private readonly signal: AbortSignal,
  ) {
    this.guardsMeaning = use !== 'read' && !allow_new_meaning;
    this.#base = new URL(url.replace(/\/*$/, '/'));
    for (const secret of [password, this.#base.password]) registerSecret(secret);
    if (username) this.#headers.authorization = basicAuthorization(username, password);
  }

  async latest(subject: string): Promise<AvroType | undefined> {
    return avroIn(await this.#ask(withSchema, `subjects/${subject}/versions/latest`));
  }

  async schema(id: number): Promise<AvroType | undefined> {
    return avroIn(await this.#ask(withSchema, `schemas/ids/${id}`));
  }

  /** A schema that is there already takes no right to write. */
  async register(subject: string, schema: AvroType): Promise<number> {
    const post = { subject, schema };
    const known = await this.#ask(withId, `subjects/${subject}`, post);
    if (known || this.use === 'read') return known?.id ?? UNREGISTERED;
    if (this.use === 'try') {
      const tried = await this.#ask(verdict, `compatibility/subjects/${subject}/versions/latest?verbose=true`, post);
      if (tried && !tried.is_compatible) throw refused(subject, tried.messages.join(' ') || 'It is incompatible.');
      return UNREGISTERED;
    }
    const added = await this.#ask(withId, `subjects/${subject}/versions`, post);
    if (!added) throw refused(subject, 'It answered 404.');
    return added.id;
  }

  /** Undefined if the registry has no such subject, version or schema. */
  async #ask<Reply>(
    expected: z.ZodType<Reply>,
    path: string,
    post?: { subject: string; schema: AvroType },
  ): Promise<Reply | undefined> {
    const { signal } = this;
    const registry = `The schema registry at ${this.#base.origin}`;
    const body = post && JSON.stringify({ schema: JSON.stringify(post.schema) });
    const request = { ...LIMITS, method: post ? 'POST' : 'GET', headers: this.#headers, body, signal } as const;
    const { status, text } = await send(new URL(path, this.#base), request).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new LakewakeError('SINK_UNAVAILABLE', `${registry} could not be reached: ${whyUnanswered(error)}.`);
    });
    const json = parseJson(text);
    const reply = status < 300 ? expected.safeParse(json).data : undefined;
    if (reply) return reply;
    const why = failure.safeParse(json).data;
    // A plain 404 is that of a wrong address.
    if (status === 404 && why && why.error_code > 40400) return undefined;
    if (post && (status === 409 || status === 422)) throw refused(post.subject, why?.message ?? text);
    const message = `${registry} answered ${status} to /${path}: ${redact(startOf(why?.message ?? text))}`;
    throw new LakewakeError(isPassing(status) ? 'SINK_UNAVAILABLE' : 'REGISTRY_DENIED', message);
  }
}
