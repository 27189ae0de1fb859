import { request as requestHttp, type IncomingHttpHeaders } from 'node:http';
import { request as requestHttps } from 'node:https';
import { version } from './version.js';

export interface HttpRequest {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: Uint8Array | string;
  /** For the whole exchange. */
  timeoutMs: number;
  /** The rest of a longer reply is not read. */
  maxReplyBytes: number;
  signal: AbortSignal;
}

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** One request, which follows no redirect. It rejects only if no whole reply came. */
export async function send(url: URL, options: HttpRequest): Promise<HttpReply> {
  const { method, body, timeoutMs, maxReplyBytes, signal } = options;
  const headers = { 'user-agent': `lakewake/${version}`, ...options.headers };
  const request = (url.protocol === 'https:' ? requestHttps : requestHttp)(url, { method, headers, signal });
  const timer = setTimeout(() => request.destroy(new Error(`no reply within ${timeoutMs / 1000} s`)), timeoutMs);
  try {
    return await new Promise<HttpReply>((resolve, reject) => {
      request.on('error', reject).end(body);
      request.on('response', (response) => {
        const chunks: Buffer[] = [];
        let bytes = 0;
        const finish = (): void => {
          const text = Buffer.concat(chunks, Math.min(bytes, maxReplyBytes)).toString();
          resolve({ status: response.statusCode ?? 0, headers: response.headers, text });
        };
        response.on('error', reject).on('end', finish);
        response.on('data', (chunk: Buffer) => {
          chunks.push(chunk);
          if ((bytes += chunk.length) <= maxReplyBytes) return;
          finish();
          response.destroy();
        });
      });
    });
  } finally {
    clearTimeout(timer);
  }
}

/** Whether a later try may get another answer. */
export function isPassing(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** The start of a server's words, on one line, for a message. */
export function startOf(text: string, characters = 300): string {
  const line = text.replace(/[\s\p{C}]+/gu, ' ').trim();
  return line.length > characters ? `${line.slice(0, characters)}…` : line;
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
}

/** Why a request got no reply. Where a host has several addresses, the error has only a code. */
export function whyUnanswered(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException;
  return startOf(message || (code ?? 'no reply'));
}
