const MASK = '***';
/** Shorter ones would mask ordinary words. The patterns still catch them in a connection string. */
const SHORTEST_SECRET = 4;

const secrets = new Set<string>();

/** Notes a password or key, so that `redact` hides it wherever a library repeats it. */
export function registerSecret(secret: string): void {
  if (secret.length < SHORTEST_SECRET) return;
  secrets.add(secret).add(encodeURIComponent(secret)).add(JSON.stringify(secret).slice(1, -1));
}

/** Hides registered secrets, and whatever stands where connection strings keep a password. */
export function redact(text: string): string {
  let safe = text
    .replace(/(\b[a-z][a-z0-9+.-]*:\/\/[^\s:/@]*:)[^\s"]*@/gi, `$1${MASK}@`)
    .replace(/(\b\w*(?:password|passwd|token)\s*=\s*)(?:'(?:\\.|[^'\\])*'|[^\s&"\\]+)/gi, `$1${MASK}`);
  for (const secret of secrets) safe = safe.replaceAll(secret, MASK);
  return safe;
}
