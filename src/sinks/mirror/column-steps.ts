import { declaredType, type Column } from '../../source/schema.js';

/** One ALTER TABLE. `name` is the column's name in the mirror when the step runs. */
export type ColumnStep =
  | { kind: 'drop'; name: string }
  | { kind: 'rename'; name: string; newName: string }
  | { kind: 'retype'; name: string; from: Column; to: Column }
  /** Rows that are there take `column.initialDefault`. The mirror's column keeps no default. */
  | { kind: 'add'; name: string; column: Column };

/** The steps from one version of a table's columns to another, matched by id, in an order that never repeats a name. */
export function columnSteps(previous: readonly Column[], next: readonly Column[]): ColumnStep[] {
  const before = new Map(previous.map((column) => [column.id, column]));
  const kept = next.flatMap((to) => {
    const from = before.get(to.id);
    return from ? [{ from, to }] : [];
  });
  const keptIds = new Set(kept.map(({ to }) => to.id));
  const renamed = kept.filter(({ from, to }) => from.name !== to.name);
  // Names may swap, so each goes by way of a spare one.
  const spare = (column: Column): string => `_lakewake_renaming_${column.id}`;
  const added = next.filter((column) => !before.has(column.id));
  const dropped = previous.filter((column) => !keptIds.has(column.id));
  const moving = [...renamed.map(({ from }) => from), ...(kept.length === 0 ? dropped : [])];
  const drops = dropped.map((column): ColumnStep => ({
    kind: 'drop',
    name: kept.length ? column.name : spare(column),
  }));
  return [
    ...moving.map((column): ColumnStep => ({ kind: 'rename', name: column.name, newName: spare(column) })),
    ...(kept.length ? drops : []),
    ...renamed.map(({ to }): ColumnStep => ({ kind: 'rename', name: spare(to), newName: to.name })),
    ...kept
      .filter(({ from, to }) => declaredType(from) !== declaredType(to))
      .map(({ from, to }): ColumnStep => ({ kind: 'retype', name: to.name, from, to })),
    ...added.map((column): ColumnStep => ({ kind: 'add', name: column.name, column })),
    // A table cannot lose its last column, so if none is kept the old ones go last.
    ...(kept.length ? [] : drops),
  ];
}
