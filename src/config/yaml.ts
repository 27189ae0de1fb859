import { isAlias, isMap, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from 'yaml';
import type { Document, Node, Pair, Scalar, YAMLError } from 'yaml';
import { LakewakeError, messageOf } from '../errors/error.js';
import { Draft, type Path, type Problem } from './draft.js';
import { BadReference, Substitution, type Surroundings } from './substitution.js';

/** Aliases of aliases can make a short text endless. */
const MOST_ALIASES = 100_000;

/** Reads YAML, or JSON, into a draft that knows the line of each setting. `source` names it in messages. */
export function readYaml(text: string, source: string, surroundings: Surroundings): Draft {
  return new Reader(source, surroundings).read(text);
}

/** Undoes what editors and web pages do to text: other line ends, no-break spaces as indentation, an end mark. */
function tidy(text: string): string {
  return text
    .replace(/\r+\n?/g, '\n')
    .replace(/^(?:[ \u00a0]|-(?=[ \u00a0]))+(?:\w+:\u00a0+)?|^\w+:\u00a0+/gm, (lead) => lead.replaceAll('\u00a0', ' '))
    .replace(/\p{Cc}(?<!\n)\n?$/u, '');
}

class Reader {
  readonly #substitution: Substitution;
  readonly #draft: Draft;
  readonly #lines = new LineCounter();
  readonly #problems: Problem[] = [];

  constructor(
    private readonly source: string,
    surroundings: Surroundings,
  ) {
    this.#substitution = new Substitution(surroundings);
    this.#draft = new Draft(source);
  }

  read(text: string): Draft {
    const hidden = this.#substitution.hide(tidy(text));
    // Pretty errors quote the line, which may hold a secret.
    const documents = parseAllDocuments(hidden, { lineCounter: this.#lines, prettyErrors: false, merge: true });
    const [error] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings.filter(isUnknownTag)]);
    if (error) throw this.#refuse(error.pos[0], describe(error, hidden));
    const [document, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
    if (second) throw this.#refuse(second.range[0], 'a second document starts here; the settings are one document.');
    if (!document) throw this.#refuse(0, 'there are no settings. `lakewake init` writes some.');
    if (!isMap(document.contents)) throw this.#refuse(document.range[0], 'expected settings as `name: value` lines.');
    for (const [name, value] of Object.entries(this.#valuesOf(document))) {
      // As in Compose, `x-` names hold what aliases share.
      if (name !== '$schema' && !name.startsWith('x-')) this.#draft.values[name] = value;
    }
    if (this.#problems.length) throw this.#draft.refuse(this.#problems);
    return this.#draft;
  }

  #valuesOf(document: Document): object {
    const paths = new Map<unknown, Path>([[document.contents, []]]);
    visit(document, (key, node, ancestors) => {
      const path = paths.get(node) ?? [];
      const place = (child: unknown, name: string | number, at: unknown): void => {
        paths.set(child, [...path, name]);
        this.#draft.noteOrigin([...path, name], this.#place(offsetOf(at)));
      };
      if (isScalar(node) && key !== 'key') node.value = this.#scalarOf(node, path);
      if (isSeq(node)) node.items.forEach((item, index) => place(item, index, item));
      for (const pair of isMap(node) ? node.items : []) place(pair.value, this.#nameOf(pair, path), pair.key);
      if (!isAlias(node)) return;
      const target = node.resolve(document);
      if (!target || ancestors.includes(target))
        throw this.#refuse(offsetOf(node), target ? 'an alias holds itself.' : STAR_ADVICE);
    });
    try {
      return document.toJS({ maxAliasCount: MOST_ALIASES }) as object;
    } catch (error) {
      throw this.#refuse(0, `an alias or a << cannot be followed: ${messageOf(error)}.`);
    }
  }

  #nameOf({ key, value }: Pair, path: Path): string {
    if (!isScalar(key) || key.value === '__proto__')
      throw this.#refuse(offsetOf(key), 'expected the name of a setting.');
    // `{ key: a, b }` and `{ type:duckdb }` both give a name with no value, which must not pass as "unset".
    if (value === null) this.#problems.push({ path, message: NO_VALUE_ADVICE });
    return key.source === '<<' ? '<<' : (key.value = this.#textOf(key, path) ?? '');
  }

  #scalarOf(scalar: Scalar, path: Path): unknown {
    if (scalar.value === null) return scalar.source?.toLowerCase() === 'null' ? null : undefined;
    // Where YAML would change the spelling, as of the password 0123, the text is kept.
    const isWrittenSo = (value: number | boolean): boolean => String(value) === scalar.source;
    if ((typeof scalar.value === 'number' || typeof scalar.value === 'boolean') && isWrittenSo(scalar.value)) {
      return scalar.value;
    }
    return this.#textOf(scalar, path);
  }

  #textOf(scalar: Scalar, path: Path): string | undefined {
    const isPlain = scalar.type === 'PLAIN';
    const text = isPlain ? (scalar.source ?? '').replace(/^[\s\u200b]+|[\s\u200b]+$/g, '') : (scalar.source ?? '');
    const report = (message: string): undefined => void this.#problems.push({ path, message });
    if (text.includes('\uFFFD')) return report('this is not UTF-8. Save the file as UTF-8.');
    if (isPlain && /^[“”„‘’]/.test(text)) return report('these are typographic quotes. Use " or \' instead.');
    try {
      return this.#substitution.fill(text);
    } catch (error) {
      if (error instanceof BadReference) return report(error.message);
      throw error;
    }
  }

  #place(offset: number): string {
    return `${this.source}:${Math.max(1, this.#lines.linePos(offset).line)}`;
  }

  #refuse(offset: number, message: string): LakewakeError {
    return new LakewakeError('SETTINGS_INVALID', `${this.#place(offset)}: ${message}`);
  }
}

const STAR_ADVICE = 'YAML takes a leading * for an alias. Put the pattern in quotes, as in "*.*".';
const NO_VALUE_ADVICE = 'a name inside { } has no value. Put a space after each colon, and lists in [ ].';

function offsetOf(node: unknown): number {
  return (node as Node | null)?.range?.[0] ?? 0;
}

function isUnknownTag(warning: YAMLError): boolean {
  return warning.code === 'TAG_RESOLVE_FAILED';
}

function describe(error: YAMLError, text: string): string {
  if (text[error.pos[0]] === '*') return STAR_ADVICE;
  switch (error.code) {
    case 'TAB_AS_INDENT':
      return 'YAML is indented with spaces, and this line has a tab.';
    case 'DUPLICATE_KEY':
      return `${/^[\w-]+/.exec(text.slice(error.pos[0]))?.[0] ?? 'this setting'} is set twice.`;
    case 'TAG_RESOLVE_FAILED':
      return 'YAML takes a leading ! for a tag. Put the value in quotes.';
    case 'BAD_DQ_ESCAPE':
      return 'a backslash inside "…" starts an escape. Use single quotes, or double the backslash.';
    case 'BLOCK_AS_IMPLICIT_KEY':
    case 'MULTILINE_IMPLICIT_KEY':
    case 'BAD_INDENT':
      return 'this is not valid YAML. Check the indentation here and on the next line, the space after each colon, that brackets close, and quotes around a value that holds ": ".';
    default:
      return `this is not valid YAML: ${error.message.replace(/: ["'].*/s, '')}.`;
  }
}
