import { child, isNested, type Column } from '../../source/schema.js';
import { SOURCE, TRANSACTION_BLOCK } from '../debezium-schemas.js';
import { avroName, branchesOf, fromConnect, lastPart, namespaceOf } from './types.js';
import type { AvroField, AvroObject, AvroType } from './types.js';
import { avroScalar, isAvroMap } from './values.js';

/** The types whose values a reader of each type takes too. */
const PROMOTED_TO: Record<string, string[]> = {
  long: ['int'],
  float: ['int', 'long'],
  double: ['int', 'long', 'float'],
  string: ['bytes'],
  bytes: ['string'],
};
/** Enough for 39 digits. */
const FIXED_DECIMAL_BYTES = 17;

/** What a subject's newest schema and the lake knew of a table before. */
export interface Earlier {
  schema: AvroType | undefined;
  /** Set if the same table had these columns a snapshot ago. */
  columns: Column[] | undefined;
}

/** What the bytes or the number stand for. The lake reads a timestamp that gains a zone as UTC. */
function meaningOf({ logicalType = '', scale = 0 }: AvroObject): string {
  if (logicalType === 'uuid') return '';
  return logicalType === 'decimal' ? `scale ${scale}` : logicalType.replace('local-', '');
}

function resolvesTo(old: AvroObject, reader: AvroObject): boolean {
  return old.type === reader.type || !!PROMOTED_TO[reader.type]?.includes(old.type);
}

/** Whether the lake can widen the one to the other. A resync and `check` cannot know if it did. */
function widensTo(old: AvroObject, wanted: AvroObject): boolean {
  if (old.logicalType === 'date') return !!wanted.logicalType?.includes('timestamp');
  const isNumber = old.logicalType === 'decimal' || (!old.logicalType && ['int', 'long'].includes(old.type));
  return isNumber && (wanted.logicalType === 'decimal' || ['float', 'double'].includes(wanted.type));
}

/** A type that has been wider stays so, as after a rewind, since a narrower one could not read what was sent. */
function widest(wanted: AvroObject, old: AvroObject): AvroObject {
  if (meaningOf(old) !== meaningOf(wanted)) return wanted;
  if (wanted.precision) return { ...wanted, precision: Math.max(wanted.precision, old.precision ?? 0) };
  return ['int long', 'float double'].includes(`${wanted.type} ${old.type}`) ? old : wanted;
}

/** A primitive goes by its name alone. */
function shortest(type: AvroObject): AvroType {
  return Object.keys(type).length === 1 ? type.type : type;
}

/**
 * Makes the schema of a table's rows so that it reads those of the earlier schema too. A renamed field gets an alias.
 * A field that is widened in a way that Avro does not promote becomes a union, whose last branch is the one written.
 */
export class RowSchema {
  /** The columns whose old values a reader with this schema would take for something else. */
  readonly misread: string[] = [];
  readonly #takenNames: Set<string>;

  constructor(private readonly earlier: Earlier) {
    const names = JSON.stringify(earlier.schema ?? '').matchAll(/"name":"([^"]*)"/g);
    this.#takenNames = new Set([...names].map(([, name = '']) => lastPart(name)));
  }

  key(topic: string, columns: Column[]): AvroType {
    const fields = this.#fields(columns, branchesOf(this.earlier.schema)[0], this.earlier.columns, [], false);
    return { type: 'record', name: 'Key', namespace: namespaceOf(topic), fields };
  }

  envelope(topic: string, columns: Column[]): AvroType {
    const fields = this.#fields(columns, imageOf(this.earlier.schema), this.earlier.columns, []);
    return {
      type: 'record',
      name: 'Envelope',
      namespace: namespaceOf(topic),
      fields: [
        { name: 'before', type: ['null', { type: 'record', name: 'Value', fields }], default: null },
        { name: 'after', type: ['null', 'Value'], default: null },
        ...FACTS,
        { name: 'transaction', type: TRANSACTION, default: null },
      ],
    };
  }

  #fields(
    columns: Column[],
    oldRecord: AvroObject | undefined,
    oldColumns: Column[] | undefined,
    path: string[],
    isOptional = true,
  ): AvroField[] {
    const oldFields = new Map(oldRecord?.fields?.map((field) => [field.name, field]));
    const names = new Set(columns.map(({ name }) => avroName(name)));
    return columns.map((column) => {
      const name = avroName(column.name);
      const was = oldColumns?.find(({ id }) => id === column.id);
      // Readers refuse an alias that is also a field's name.
      const isFree = (alias: string): boolean => !names.has(alias);
      const oldName = was && !oldFields.has(name) && isFree(avroName(was.name)) ? avroName(was.name) : name;
      const old = oldFields.get(oldName);
      const aliases = old ? [...(old.aliases ?? []), old.name].filter(isFree) : [];
      const isSame = was && [name, avroName(was.name)].every((one) => one === oldName || !oldFields.has(one));
      // A field that a key gains needs a default too, to read the keys from before.
      const hasDefault = isOptional || (!!oldRecord && (!old || 'default' in old));
      const type = this.#type(column, old?.type, isSame ? was : undefined, [...path, column.name], hasDefault);
      return { name, type, ...(hasDefault && { default: null }), ...(aliases.length > 0 && { aliases }) };
    });
  }

  #type(
    column: Column,
    old: AvroType | undefined,
    was: Column | undefined,
    path: string[],
    isOptional = true,
  ): AvroType {
    const oldBranches = branchesOf(old);
    const own = isNested(column)
      ? [this.#nested(column, oldBranches.at(-1), was?.type === column.type ? was : undefined, path)]
      : this.#scalar(avroScalar(column), oldBranches, !!was, path);
    const branches = own.filter(({ type }) => type !== 'null').map(shortest);
    if (isOptional || branches.length === 0) return ['null', ...branches];
    return branches.length === 1 ? branches[0]! : branches;
  }

  #nested(column: Column, old: AvroObject | undefined, was: Column | undefined, path: string[]): AvroObject {
    const inner = (index: number, oldType: AvroType | undefined): AvroType =>
      this.#type(child(column, index), oldType, was?.children[index], path);
    if (column.type === 'list') return { type: 'array', items: inner(0, old?.items) };
    if (isAvroMap(column)) return { type: 'map', values: inner(1, old?.values) };
    const oldRecord = column.type === 'struct' ? old : branchesOf(old?.items)[0];
    const name = oldRecord?.name ?? this.#newName(path, column.type === 'struct' ? 'record' : 'entry');
    const fieldsOf = ({ type, children }: Column): Column[] =>
      type === 'map' ? children.map((part, index) => ({ ...part, name: index ? 'value' : 'key' })) : children;
    const record = {
      type: 'record',
      name,
      fields: this.#fields(fieldsOf(column), oldRecord, was && fieldsOf(was), path),
    };
    return column.type === 'struct' ? record : { type: 'array', items: record };
  }

  #scalar(own: AvroObject, old: AvroObject[], isSameColumn: boolean, path: string[]): AvroObject[] {
    const wanted = old.reduce(widest, own);
    const isDecimal = wanted.logicalType === 'decimal';
    const isAlike = (branch: AvroObject): boolean =>
      meaningOf(branch) === meaningOf(wanted) && (isDecimal || resolvesTo(branch, wanted));
    const current = old.find(isAlike);
    // A union that an earlier widening made stays.
    const kept =
      isSameColumn || current || old.every((branch) => widensTo(branch, wanted))
        ? old.filter((branch) => !isAlike(branch))
        : [];
    if (isDecimal && (current?.type === 'fixed' || kept.some(({ type }) => type === 'bytes'))) {
      // A union holds `bytes` only once, but any number of named types.
      const name = current?.name ?? this.#newName(path, 'decimal');
      return [...kept, { ...wanted, type: 'fixed', name, size: FIXED_DECIMAL_BYTES }];
    }
    const branches = [...kept.filter(({ type }) => type !== wanted.type), wanted];
    if (old.some((branch) => !isAlike(branch) && !branches.includes(branch) && resolvesTo(branch, wanted)))
      this.misread.push(path.join('.'));
    return branches;
  }

  #newName(path: string[], kind: string): string {
    const stem = `${path.map(avroName).join('_')}_${kind}`;
    let name = stem;
    for (let number = 2; this.#takenNames.has(name); number++) name = `${stem}${number}`;
    this.#takenNames.add(name);
    return name;
  }
}

/** The fields of an envelope between its rows and its transaction. */
export const FACTS: AvroField[] = [
  { name: 'source', type: fromConnect(SOURCE) },
  { name: 'op', type: 'string' },
  { name: 'ts_ms', type: ['null', 'long'], default: null },
];

export const TRANSACTION = fromConnect(TRANSACTION_BLOCK);

/** The record of an envelope's rows. Undefined for another kind of schema. */
export function imageOf(envelope: AvroType | undefined): AvroObject | undefined {
  const [first] = branchesOf(envelope)[0]?.fields ?? [];
  return first?.name === 'before' ? branchesOf(first.type).find(({ type }) => type === 'record') : undefined;
}
