import java.time.Duration;
import java.util.Base64;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Prints the committed records of topics with Java's own consumer, and fails if one is not where Java's producer would
 * have put it. Arguments: brokers, then topics. A line holds the topic, then the key and the value in base64, or "-".
 */
public class ReadRecords {
  static String text(byte[] bytes) {
    return bytes == null ? "-" : Base64.getEncoder().encodeToString(bytes);
  }

  public static void main(String[] args) {
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed", "fetch.max.wait.ms", 10);
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      for (int index = 1; index < args.length; index++) {
        var topic = args[index];
        var partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        var ends = consumer.endOffsets(partitions);
        while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
          for (var record : consumer.poll(Duration.ofMillis(100))) {
            if (record.key() != null && record.partition() != BuiltInPartitioner.partitionForKey(record.key(), partitions.size())) {
              throw new IllegalStateException("A record is in the wrong partition: " + new String(record.key()));
            }
            System.out.println(topic + " " + text(record.key()) + " " + text(record.value()));
          }
        }
      }
    }
  }
}
