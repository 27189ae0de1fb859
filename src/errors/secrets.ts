const MASK = '***';
/** The patterns of `redact` still catch a shorter one in a connection string. */
const SHORTEST_SECRET = 4;
/** What could as well be a word of a message, a table's name or a port. */
const ORDINARY = /^(?:\p{Lu}?[\p{Ll}_]{1,11}|\d{1,6})$/u;
/** The text that makes a credential of what follows, as in `secret: "` or `<AccessKeyId>`. */
const LABEL = String.raw`(?<=(?:pass(?:word|wd|phrase)?|secret|token|key_?(?:id)?|credential)["']? ?[:=>"'][ "']*)`;

const anywhere = new Set<string>();
const whereLabelled = new Map<string, RegExp>();

/**
 * Notes a password or key, so that `redact` hides it wherever a library repeats it. One that is an ordinary word is
 * hidden only where it stands as a credential: gaps in other text would spoil that, and give the word away.
 */
export function registerSecret(secret: string): void {
  if (secret.length < SHORTEST_SECRET) return;
  if (ORDINARY.test(secret)) whereLabelled.set(secret, new RegExp(`${LABEL}${secret}(?![\\p{L}\\d_])`, 'giu'));
  else anywhere.add(secret).add(encodeURIComponent(secret)).add(JSON.stringify(secret).slice(1, -1));
}

/** Hides registered secrets, and whatever stands where connection strings keep a password. */
export function redact(text: string): string {
  let safe = text
    .replace(/(\b[a-z][a-z0-9+.-]*:\/\/[^\s:/@]*:)[^\s"]*@/gi, `$1${MASK}@`)
    .replace(/(\b\w*(?:password|passwd|token)\s*=\s*)(?:'(?:\\.|[^'\\])*'|[^\s&"\\]+)/gi, `$1${MASK}`);
  for (const secret of [...anywhere, ...whereLabelled.values()]) safe = safe.replaceAll(secret, MASK);
  return safe;
}
