import { Webhook } from 'standardwebhooks';
import { LakewakeError } from '../../errors/error.js';
import { redact, registerSecret } from '../../errors/secrets.js';
import { nap } from '../../util/alarm.js';
import { isPassing, send, startOf, whyUnanswered, type HttpReply } from '../../util/http.js';
import type { SinkContext } from '../sink.js';
import type { Pace } from './pace.js';
import type { WebhookSettings } from './settings.js';

const REPLY_BYTES = 65_536;
const FIRST_WAIT_MS = 100;
/** Further tries are the daemon's, which plans the batch again and reports the outage. */
const TRIES = 4;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
const ALIVE_EVERY_MS = 1000;
/** Receivers refuse a signature that is five minutes old. */
const SIGN_AGAIN_AFTER_MS = 60_000;

/** A request's body with the headers of Standard Webhooks. */
export interface Signed {
  id: string;
  body: Buffer;
  headers: Record<string, string>;
  signedAtMs: number;
}

/** It is a number of seconds, or a date. */
function retryAfterMs({ headers }: HttpReply): number {
  const text = headers['retry-after']?.trim() ?? '';
  const waitMs = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : 0;
}

/** The program at the other end of a webhook. */
export class Receiver {
  /** The rest of the URL may be a secret. */
  readonly origin: string;
  readonly #url: URL;
  readonly #signer: Webhook | undefined;

  constructor(
    private readonly settings: WebhookSettings,
    private readonly context: Pick<SinkContext, 'signal' | 'log' | 'onAlive' | 'onThrottle'>,
    private readonly pace: Pace,
  ) {
    const { url, secret, headers } = settings;
    this.#url = new URL(url);
    this.origin = this.#url.origin;
    this.#signer = secret ? new Webhook(secret) : undefined;
    const credentials = Object.entries(headers).filter(([name]) => /auth|key|token|secret|cookie/i.test(name));
    const inUrl = [this.#url.password, this.#url.search, this.#url.pathname.length > 24 ? this.#url.pathname : ''];
    for (const text of [secret ?? '', ...inUrl, ...credentials.map(([, value]) => value.split(' ').at(-1) ?? '')])
      registerSecret(text);
  }

  sign(id: string, body: Buffer): Signed {
    const now = new Date();
    const headers = {
      'content-type': 'application/json',
      ...this.settings.headers,
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
      ...(this.#signer && { 'webhook-signature': this.#signer.sign(id, now, body) }),
    };
    return { id, body, headers, signedAtMs: now.getTime() };
  }

  /** Gives true once the request is acknowledged, and false if it is too large. */
  async post(
    request: Signed,
    { tries = TRIES, beforeRetry }: { tries?: number; beforeRetry?: () => Promise<void> },
  ): Promise<boolean> {
    const { signal, log } = this.context;
    for (let tried = 1; ; tried++) {
      const hasWaited = await this.#waitAsAsked();
      if (tried > 1 || hasWaited) await beforeRetry?.();
      if (Date.now() - request.signedAtMs > SIGN_AGAIN_AFTER_MS) request = this.sign(request.id, request.body);
      const outcome = await this.#tryOnce(request);
      if (typeof outcome === 'boolean') return outcome;
      if (tried === tries) throw new LakewakeError('SINK_UNAVAILABLE', outcome);
      log.debug({ tried }, outcome);
      await nap(FIRST_WAIT_MS * 2 ** tried, signal);
    }
  }

  /** Text says why it should be tried again. */
  async #tryOnce({ headers, body }: Signed): Promise<boolean | string> {
    const { signal, log, onAlive, onThrottle } = this.context;
    const limits = { timeoutMs: this.settings.timeout, maxReplyBytes: REPLY_BYTES, signal };
    const receiver = `The webhook at ${this.origin}`;
    const reply = await send(this.#url, { method: 'POST', headers, body, ...limits }).catch(whyUnanswered);
    signal.throwIfAborted();
    onAlive?.();
    if (typeof reply === 'string') return `${receiver} could not be reached: ${reply}.`;
    const { status } = reply;
    if (status < 300 || status === 413) return status < 300;
    const words = startOf(this.#withoutPath(redact(reply.text)));
    const answer = `${receiver} answered ${status}${words ? `: ${words}` : '.'}`;
    if (!isPassing(status)) {
      const remedy = status < 400 ? 'Redirects are not followed. Set `url` to the final address.' : undefined;
      throw new LakewakeError('WEBHOOK_REFUSED', answer, { remedy });
    }
    const waitMs = retryAfterMs(reply);
    if (waitMs > 0) {
      this.pace.notBeforeMs = Date.now() + waitMs;
      onThrottle?.(waitMs);
      log[waitMs > 10_000 ? 'warn' : 'debug']({ seconds: Math.round(waitMs / 1000) }, `${answer} Waiting as it asks.`);
    }
    return answer;
  }

  /** A reply may quote it. */
  #withoutPath(text: string): string {
    const { pathname } = this.#url;
    return pathname.length > 1 ? text.replaceAll(pathname, '/***') : text;
  }

  async #waitAsAsked(): Promise<boolean> {
    const { signal, onAlive } = this.context;
    const isAsked = this.pace.notBeforeMs > Date.now();
    for (let leftMs; (leftMs = this.pace.notBeforeMs - Date.now()) > 0 && !signal.aborted; onAlive?.())
      await nap(Math.min(leftMs, ALIVE_EVERY_MS), signal);
    signal.throwIfAborted();
    return isAsked;
  }
}
