import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureProgram } from '../services/packages.js';

/** Writes an authority and certificates that it signs: `<name>.crt` and `<name>.key`, and both in `<name>.pem`. */
export async function makeCertificates(folder: string, authority: string, names: string[]) {
  const openssl = await ensureProgram('openssl');
  const make = (name: string, ...args: string[]) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const certificate = ['-x509', '-days', '2', '-subj', `/CN=${name}`, '-out', `${name}.crt`];
    execFileSync(openssl, ['req', ...key, ...certificate, ...args], { cwd: folder, stdio: 'pipe' });
    const both = ['key', 'crt'].map((kind) => readFileSync(join(folder, `${name}.${kind}`), 'utf8'));
    writeFileSync(join(folder, `${name}.pem`), both.join(''));
  };
  make(authority);
  for (const name of names) {
    const extensions = ['subjectAltName=IP:127.0.0.1', 'basicConstraints=CA:FALSE'].flatMap((each) => [
      '-addext',
      each,
    ]);
    make(name, '-CA', `${authority}.crt`, '-CAkey', `${authority}.key`, ...extensions);
  }
}

/** Writes `<list>.crl`, in which the authority revokes these certificates. */
export async function makeRevocationList(folder: string, authority: string, list: string, revoked: string[]) {
  const openssl = await ensureProgram('openssl');
  writeFileSync(join(folder, `${list}.index`), '');
  writeFileSync(
    join(folder, `${list}.cnf`),
    `[ca]\ndefault_ca=own\n[own]\ndatabase=${list}.index\ndefault_md=sha256\n`,
  );
  const ca = ['ca', '-config', `${list}.cnf`, '-cert', `${authority}.crt`, '-keyfile', `${authority}.key`];
  for (const args of [
    ...revoked.map((name) => ['-revoke', `${name}.crt`]),
    ['-gencrl', '-crldays', '2', '-out', `${list}.crl`],
  ])
    execFileSync(openssl, [...ca, ...args], { cwd: folder, stdio: 'pipe' });
}
