// Avro's schemas: https://avro.apache.org/docs/1.12.0/specification/
import type { ConnectSchema } from '../format.js';

export interface AvroField {
  name: string;
  type: AvroType;
  default?: null;
  aliases?: string[];
}

export interface AvroObject {
  type: string;
  name?: string;
  namespace?: string;
  fields?: AvroField[];
  items?: AvroType;
  values?: AvroType;
  size?: number;
  logicalType?: string;
  precision?: number;
  scale?: number;
}

/** A primitive's or a named type's name, a definition, or a union. */
export type AvroType = string | AvroObject | AvroType[];

export function asObject(type: AvroType): AvroObject {
  if (Array.isArray(type)) return { type: 'union' };
  return typeof type === 'string' ? { type } : type;
}

/** The types that a value may have, other than null. */
export function branchesOf(type: AvroType | undefined): AvroObject[] {
  return [type ?? []]
    .flat()
    .map(asObject)
    .filter((branch) => branch.type !== 'null');
}

export function lastPart(fullName: string): string {
  return fullName.slice(fullName.lastIndexOf('.') + 1);
}

/**
 * A name that Avro allows. Any other character becomes `_uXXXX`, and so does the `_` of what looks like that already.
 * So no two names collide, and none depends on its neighbours.
 */
export function avroName(name: string): string {
  const escape = (character: string): string => `_u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return name.replace(/^\d|\W|_(?=u[\da-f]{4})/g, escape);
}

export function originalName(name: string): string {
  return name.replace(/_u([\da-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

/** Only a subject's own schemas meet each other, so two topics may share a namespace. */
export function namespaceOf(topic: string): string {
  return topic
    .split('.')
    .map((part) => part.replace(/\W/g, '_').replace(/^(?=\d|$)/, '_'))
    .join('.');
}

/** For the fixed parts of Debezium's records, which have only text, numbers, arrays and structs. */
export function fromConnect({ type, optional, name, fields, items }: ConnectSchema): AvroType {
  let avro: AvroType = type === 'int64' ? 'long' : type;
  if (items) avro = { type: 'array', items: fromConnect(items) };
  if (name && fields) {
    const own = fields.map((one) => ({
      name: one.field,
      type: fromConnect(one),
      ...(one.optional && { default: null }),
    }));
    avro = { type: 'record', name: lastPart(name), namespace: name.slice(0, name.lastIndexOf('.')), fields: own };
  }
  return optional ? ['null', avro] : avro;
}

/** Finds the definition of a type that a schema names. */
export function resolverFor(schema: AvroType): (type: AvroType) => AvroObject {
  const named = new Map<string, AvroObject>();
  const visit = (type: AvroType | undefined): void => {
    for (const branch of branchesOf(type)) {
      if (branch.name && !named.has(lastPart(branch.name))) named.set(lastPart(branch.name), branch);
      for (const inner of [branch.items, branch.values, ...(branch.fields ?? []).map((field) => field.type)])
        visit(inner);
    }
  };
  visit(schema);
  return (type) => (typeof type === 'string' && named.get(lastPart(type))) || asObject(type);
}
