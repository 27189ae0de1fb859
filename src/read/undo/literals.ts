import { literal } from '../../engine/sql.js';
import { child, decimalOf, declaredType, type Column } from '../../source/schema.js';

/** The message of the error that a value gives if no literal would bring it back exactly. */
export const NO_LITERAL = 'lakewake: no exact literal';

const BARE_TYPES = /^(?:boolean|u?int(?:8|16|32|64))$/;
/** DuckDB reads a longer number as a DOUBLE. */
const MOST_BARE_DIGITS = 30;
const LINE_BREAKS = String.raw`[\t\n\r]`;
const OTHER_CONTROLS = String.raw`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}\x{feff}]`;
/** DuckDB's parser takes these for plain spaces wherever it has lost track of the quotes. */
const ODD_SPACES = String.raw`[\x{a0}\x{2000}-\x{200f}\x{202f}\x{205f}\x{2060}\x{3000}]`;

const around = (opening: string, text: string, closing: string): string =>
  `${literal(opening)} || ${text} || ${literal(closing)}`;
const quoted = (text: string): string => around("'", `replace(${text}, '''', '''''')`, "'");
const bytes = (blob: string): string => around("unhex('", `hex(${blob})`, "')");

/** Control characters are spelled out, so that the script is safe to show and no editor changes a line break in a cell. */
function textLiteral(text: string): string {
  const broken = [9, 10, 13].reduce(
    (sql, code) => `replace(${sql}, chr(${code}), ''', chr(${code}), ''')`,
    `(${quoted(text)})`,
  );
  return `CASE WHEN regexp_matches(${text}, '${OTHER_CONTROLS}|${ODD_SPACES}') THEN ${around('decode(', bytes(`encode(${text})`), ')')}
    WHEN regexp_matches(${text}, '${LINE_BREAKS}') THEN ${around('concat(', broken, ')')}
    ELSE ${quoted(text)} END`;
}

function listLiteral(item: Column, list: string, depth: number): string {
  const items = `list_transform(${list}, lambda item${depth}: ${literalOf(item, `item${depth}`, depth + 1)})`;
  return around('[', `array_to_string(${items}, ', ')`, ']');
}

function formatLiteral(column: Column, value: string, depth: number): string {
  const text = `CAST(${value} AS VARCHAR)`;
  const type = declaredType(column);
  // A row's own cells take their column's type. Items of a list must agree among themselves.
  const typed = (text: string): string => (depth ? around('CAST(', `(${text})`, ` AS ${type})`) : text);
  switch (column.type) {
    case 'struct': {
      const fields = column.children.map((field) =>
        literalOf(field, `struct_extract(${value}, ${literal(field.name)})`, depth + 1),
      );
      return around('row(', `concat_ws(', ', ${fields.join(', ')})`, ')');
    }
    case 'list':
      return listLiteral(child(column, 0), value, depth);
    case 'map': {
      const keys = listLiteral(child(column, 0), `map_keys(${value})`, depth);
      return around('map(', `${keys} || ', ' || ${listLiteral(child(column, 1), `map_values(${value})`, depth)}`, ')');
    }
    case 'varchar':
      return textLiteral(value);
    case 'json':
      return typed(textLiteral(text));
    case 'blob':
      return bytes(value);
    case 'float64':
      // DuckDB's shortest text is wrong for a few powers of two.
      return typed(
        quoted(`CASE WHEN CAST(${text} AS DOUBLE) = ${value} THEN ${text} ELSE printf('%.17g', ${value}) END`),
      );
    case 'timestamptz_ns':
      return typed(quoted(`${text} || if(isfinite(${value}), '+00', '')`));
    case 'null':
      return "'NULL'";
    case 'geometry':
      return around('ST_GeomFromWKB(', bytes(`ST_AsWKB(${value})`), ')');
    case 'variant': {
      const encoded = `CAST(variant_to_parquet_variant(${value}) AS STRUCT(metadata BLOB, value BLOB))`;
      return around('variant_bytes_to_variant(', bytes(`(${encoded}).metadata || (${encoded}).value`), ')');
    }
    default:
      if (!depth && (BARE_TYPES.test(column.type) || (decimalOf(column)?.precision ?? Infinity) <= MOST_BARE_DIGITS))
        return text;
      return `CASE WHEN TRY_CAST(${text} AS ${type}) = ${value} THEN ${typed(quoted(text))}
        ELSE error('${NO_LITERAL}') END`;
  }
}

/** SQL that gives the text of a literal, which puts exactly this value into a column of its type. */
export function literalOf(column: Column, value: string, depth = 0): string {
  return `CASE WHEN ${value} IS NULL THEN 'NULL' ELSE ${formatLiteral(column, value, depth)} END`;
}
