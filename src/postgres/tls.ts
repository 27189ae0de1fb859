import { existsSync, readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { resolvePath } from '../util/local-path.js';
import { choiceOf, invalidConnection, type Keywords } from './connection-string.js';

/** For each `sslmode`, whether each try in turn uses TLS. */
const TLS_TRIES = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  'verify-ca': [true],
  'verify-full': [true],
};
type SslMode = keyof typeof TLS_TRIES;

const VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'] as const;

/** The files that libpq looks for in `~/.postgresql`, unless the keyword names another. */
const USUAL_FILES = {
  sslrootcert: 'root.crt',
  sslcrl: 'root.crl',
  sslcert: 'postgresql.crt',
  sslkey: 'postgresql.key',
};
type FileKeyword = keyof typeof USUAL_FILES;

function sslMode(keywords: Keywords): SslMode {
  const isSystem = keywords.sslrootcert === 'system';
  const byDefault = isSystem ? 'verify-full' : keywords.requiressl?.startsWith('1') ? 'require' : 'prefer';
  const mode = choiceOf(keywords, 'sslmode', Object.keys(TLS_TRIES) as SslMode[]) ?? byDefault;
  // Any public authority would vouch for any host's own certificate.
  if (isSystem && mode !== 'verify-full')
    throw invalidConnection('has sslrootcert=system, which needs sslmode=verify-full');
  return mode;
}

/** Whether each try of one host in turn uses TLS. */
export function tlsTries(keywords: Keywords): boolean[] {
  return TLS_TRIES[sslMode(keywords)];
}

/** libpq passes over a missing file, so a mistyped path would switch a check off. */
export function refuseMissingFiles(keywords: Keywords, baseFolder: string, among: FileKeyword[]): void {
  for (const keyword of keywords.sslmode === 'disable' ? [] : among) {
    const file = keywords[keyword];
    if (file && file !== 'system' && !existsSync(resolvePath(file, baseFolder)))
      throw invalidConnection(`gives ${resolvePath(file, baseFolder)} as ${keyword}, and there is no such file`);
  }
}

export function tlsOptions(keywords: Keywords, baseFolder: string, host: string): ConnectionOptions {
  const read = (keyword: FileKeyword): Buffer | undefined => {
    const given = keywords[keyword];
    const path = resolvePath(given ?? `~/.postgresql/${USUAL_FILES[keyword]}`, baseFolder);
    return existsSync(path) ? readFileSync(path) : undefined;
  };
  const mode = sslMode(keywords);
  const ca = keywords.sslrootcert === 'system' ? undefined : read('sslrootcert');
  const isVerified = mode === 'verify-full' || !!ca;
  if (mode === 'verify-ca' && !ca) throw invalidConnection('has sslmode=verify-ca, which needs a file as sslrootcert');
  if (keywords.sslcrl && !isVerified) throw invalidConnection('has sslcrl, which checks nothing without sslrootcert');
  return {
    ca,
    // Node.js reads only the first list of a file, and each authority of a chain has its own.
    crl: read('sslcrl')
      ?.toString()
      .split(/(?<=-----END X509 CRL-----)\s*(?=\S)/),
    ...(keywords.sslcertmode !== 'disable' && { cert: read('sslcert'), key: read('sslkey') }),
    passphrase: keywords.sslpassword,
    minVersion: choiceOf(keywords, 'ssl_min_protocol_version', VERSIONS),
    maxVersion: choiceOf(keywords, 'ssl_max_protocol_version', VERSIONS),
    ...(!isIP(host) && { servername: host }),
    rejectUnauthorized: isVerified,
    checkServerIdentity: (_, certificate) =>
      mode === 'verify-full' ? checkServerIdentity(host, certificate) : undefined,
  };
}
