import { onSink, scoped, stop } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { displayName } from '../../source/schema.js';
import type { StreamDriver } from '../sink.js';
import { defineSink, type ParsedTarget } from '../sink-type.js';
import { Pace } from './pace.js';
import { webhookSettings, type WebhookSettings } from './settings.js';

function parseTarget(text: string, _workingFolder: string, scheme: string): ParsedTarget {
  const url = /^https?$/i.test(scheme) ? `${scheme}:${text}` : text;
  if (!webhookSettings.shape.url.safeParse(url).success) {
    throw new LakewakeError('USAGE', 'A webhook target is a URL, such as https://example.org/hook.', {
      remedy: 'Its secret and headers are set in a settings file; `lakewake init` writes one.',
    });
  }
  const { origin, pathname } = new URL(url);
  return { label: 'webhook', identity: origin + pathname, settings: { url } };
}

export function webhookDriver(settings: WebhookSettings): StreamDriver {
  const memory = { pace: new Pace(settings.batch_size) };
  return {
    kind: 'stream',
    get batchRows() {
      return memory.pace.batchRows;
    },
    checksDeletes: !settings.trust_keys,
    keepsOffsetInLake: true,
    datasetOf: (table) => ({ namespace: new URL(settings.url).origin, name: displayName(table) }),
    open: async (context) => (await import('./webhook-sink.js')).openWebhook(settings, context, memory),
    check: async (context) => (await import('./check.js')).checkWebhook(settings, context),
    rehearse: async (context) => (await import('./check.js')).rehearseWebhook(context),
  };
}

export const webhook = defineSink({
  settings: webhookSettings,
  aliases: ['http', 'https'],
  codes: scoped('sink', {
    WEBHOOK_REFUSED: stop(
      'The receiver answered with a redirect, or with a 4xx other than 408, 413 and 429.',
      `Mend the receiver, or the sink's \`url\`, \`secret\` or \`headers\`. Then run ${onSink('resume')}.`,
    ),
  }),
  example: { name: 'hook', settings: "url: 'https://example.org/hook'" },
  target: { form: 'https://host/path', parse: parseTarget },
  driver: webhookDriver,
});
