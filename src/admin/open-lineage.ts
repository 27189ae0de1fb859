import { declaredType, isKnownType, type Column } from '../source/schema.js';
import { version } from '../util/version.js';
import type { ColumnFlow, TableFlow } from './lineage.js';

const SPEC = 'https://openlineage.io/spec';
const PRODUCER = `pkg:npm/lakewake@${version}`;

function facet(name: string, body: object): object {
  return { _producer: PRODUCER, _schemaURL: `${SPEC}/facets/1-2-0/${name}.json#/$defs/${name}`, ...body };
}

function schemaFacet(columns: readonly Column[]): object {
  const fields = columns.map((column) => ({
    name: column.name,
    type: isKnownType(column) ? declaredType(column) : column.type,
  }));
  return facet('SchemaDatasetFacet', { fields });
}

function transformationOf({ mask, expression }: ColumnFlow): object {
  const description = mask ?? expression;
  return { type: 'DIRECT', subtype: description ? 'TRANSFORMATION' : 'IDENTITY', description, masking: !!mask };
}

/** A job event, which is OpenLineage's form for lineage that belongs to no run. */
export function jobEvent(pipeline: string, { sink, source, target, columns, filters }: TableFlow, time: Date): object {
  const { namespace, name } = source;
  const inputs = (fields: string[], transformation: object): object[] =>
    fields.map((field) => ({ namespace, name, field, transformations: [transformation] }));
  const columnLineage = facet('ColumnLineageDatasetFacet', {
    fields: Object.fromEntries(
      columns.map((flow) => [flow.column.name, { inputFields: inputs(flow.from, transformationOf(flow)) }]),
    ),
    dataset: filters.flatMap(({ expression, from }) =>
      inputs(from, { type: 'INDIRECT', subtype: 'FILTER', description: expression, masking: false }),
    ),
  });
  return {
    eventTime: time.toISOString(),
    producer: PRODUCER,
    schemaURL: `${SPEC}/2-0-2/OpenLineage.json#/$defs/JobEvent`,
    job: { namespace: pipeline, name: `${sink}.${name}` },
    inputs: [{ namespace, name, facets: { schema: schemaFacet(source.table.columns) } }],
    outputs: [{ ...target, facets: { schema: schemaFacet(columns.map(({ column }) => column)), columnLineage } }],
  };
}
