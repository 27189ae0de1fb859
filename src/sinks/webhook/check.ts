import { randomUUID } from 'node:crypto';
import { KeptOffset } from '../../offsets/kept-offset.js';
import type { StreamBatch } from '../../source/batch.js';
import { failure, ok, problem, warning, type Finding } from '../findings.js';
import type { Rehearsal, SinkContext } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import { Pace } from './pace.js';
import { Receiver } from './receiver.js';
import type { WebhookSettings } from './settings.js';
import { storeOf } from './webhook-sink.js';

/** Posts a signed batch without events. */
export async function checkWebhook(settings: WebhookSettings, context: SinkContext): Promise<Finding[]> {
  const receiver = new Receiver(settings, context, new Pace(1));
  const findings = settings.secret ? [] : [warning('Requests are not signed.', "Set the sink's `secret`.")];
  try {
    const isTaken = await receiver.post(receiver.sign(`msg_${randomUUID()}`, Buffer.from('{"events":[]}')), {
      tries: 1,
    });
    const webhook = `The webhook at ${receiver.origin}`;
    const tooLarge = problem(`${webhook} answered 413 to a batch without events.`, "Raise the receiver's limit.");
    return [isTaken ? ok(`${webhook} took a batch without events.`) : tooLarge, ...findings];
  } catch (error) {
    return [failure(error), ...findings];
  }
}

export async function rehearseWebhook(context: SinkContext): Promise<Rehearsal<StreamBatch>> {
  const sink = streamSink(context, {
    position: await KeptOffset.peek(storeOf(context), context.owner),
    checksKeys: true,
    channel: () => ({ send: () => undefined }),
    commit: () => Promise.resolve(),
  });
  return { ...sink, untried: 'No event was sent, so the receiver may yet refuse one.' };
}
