"""Reads records with Confluent's own deserializer. Each line in has a topic and its records in base64.
Each line out has them as JSON, with the values spelled as in the `debezium` format."""
import base64, datetime, decimal, json, math, sys, uuid

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext


def spelled(value):
    if isinstance(value, dict):
        return {name: spelled(member) for name, member in value.items()}
    if isinstance(value, list):
        return [spelled(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, (datetime.datetime, datetime.time)):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    if isinstance(value, (datetime.date, uuid.UUID)):
        return str(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


deserialize = AvroDeserializer(SchemaRegistryClient({"url": sys.argv[1]}), conf={"subject.name.strategy.type": "TOPIC"})
for line in sys.stdin:
    topic, records = json.loads(line)
    read = lambda data, field: data and json.dumps(
        spelled(deserialize(base64.b64decode(data), SerializationContext(topic, field))), separators=(",", ":")
    )
    print(json.dumps([[read(key, "key"), read(value, "value")] for key, value in records]), flush=True)
