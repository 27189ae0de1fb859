import { z } from 'zod';
import { duration, flag, httpUrl, integer } from '../../util/setting-types.js';

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, "expected a header's name")
  .refine(
    (name) => !/^(?:webhook-(?:id|timestamp|signature)|content-(?:length|encoding)|transfer-encoding)$/i.test(name),
    'lakewake sets this header itself',
  );

const headerValue = z
  .union([z.string(), z.number(), z.boolean()])
  .pipe(z.coerce.string())
  .pipe(z.string().regex(/^[\t -~]*$/, 'expected one line of ASCII'));

export const webhookSettings = z.strictObject({
  type: z.literal('webhook'),
  url: httpUrl.describe('Where to POST the events.'),
  secret: z
    .string()
    .trim()
    .regex(
      /^(?:whsec_)?(?=.)(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/,
      'expected whsec_ and then base64, such as `openssl rand -base64 32` prints',
    )
    .optional()
    .describe('Signs each request, as Standard Webhooks says. Default: no signature.'),
  batch_size: integer(1, 100_000).default(500).describe('The most rows in one request. An update counts as two.'),
  headers: z.record(headerName, headerValue).default({}).describe('More headers for each request.'),
  timeout: duration
    .refine((ms) => ms >= 100 && ms <= 3_600_000, 'expected 100ms to 1h')
    .default(30_000)
    .describe('How long a request may take.'),
  trust_keys: flag.default(false).describe('Send a keyed delete without looking for another live row with its key.'),
});

export type WebhookSettings = z.output<typeof webhookSettings>;
