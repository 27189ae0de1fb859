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
