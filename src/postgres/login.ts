import { TLSSocket } from 'node:tls';
import type pg from 'pg';
import { choiceOf, invalidConnection, type Keywords } from './connection-string.js';

const METHODS = ['password', 'md5', 'gss', 'sspi', 'scram-sha-256', 'oauth', 'none'];

/** The driver's event for each request of the server that it can answer. */
const REQUESTS = {
  authenticationCleartextPassword: 'password',
  authenticationMD5Password: 'md5',
  authenticationSASL: 'scram-sha-256',
};

/** What `require_auth` and `channel_binding` ask of a login. */
export interface LoginTerms {
  methods: string[];
  needsBinding: boolean;
}

export function loginTerms(keywords: Keywords): LoginTerms {
  const entries = keywords.require_auth?.split(',') ?? [];
  const isNegated = entries.every((entry) => entry.startsWith('!'));
  const named = entries.map((entry) => (isNegated ? entry.slice(1) : entry));
  if (!named.every((method) => METHODS.includes(method)))
    throw invalidConnection(`has a require_auth other than some of ${METHODS.join(', ')}, with ! before all or none`);
  return {
    methods: METHODS.filter((method) => named.includes(method) !== isNegated),
    needsBinding: choiceOf(keywords, 'channel_binding', ['disable', 'prefer', 'require']) === 'require',
  };
}

/** Connects, and hangs up on a server that logs the client in on other terms, before it is given a password. */
export async function logIn(client: pg.Client, { methods, needsBinding }: LoginTerms): Promise<void> {
  const { connection } = client;
  const objectionTo = (method: string, isBound: boolean): Error | undefined => {
    if (!methods.includes(method))
      return new Error(`the server's authentication method is ${method}, which require_auth does not allow`);
    if (needsBinding && !isBound)
      return new Error(
        `the server's authentication (${method}) has no channel binding, which channel_binding requires`,
      );
    return undefined;
  };
  // Until a method is completed, the server has proved nothing.
  let objection = objectionTo('none', false);
  let refusal: Error | undefined;

  // These listeners come before the driver's own.
  for (const [request, method] of Object.entries(REQUESTS)) {
    connection.on(request, ({ mechanisms }: { mechanisms?: string[] }) => {
      const isBound = connection.stream instanceof TLSSocket && !!mechanisms?.includes('SCRAM-SHA-256-PLUS');
      refusal ??= objectionTo(method, isBound);
      if (refusal) connection.stream.destroy(refusal);
      else if (!mechanisms) objection = undefined;
    });
  }
  connection.on('authenticationSASLFinal', () => (objection = undefined));

  await client.connect().catch((error: Error) => Promise.reject(refusal ?? error));
  const failure = refusal ?? objection;
  if (failure) throw failure;
}
