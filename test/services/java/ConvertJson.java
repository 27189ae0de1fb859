import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads each argument as Kafka Connect reads a record's key or value, and prints its schema's name and its value. */
public class ConvertJson {
  public static void main(String[] args) {
    var converter = new JsonConverter();
    converter.configure(Map.of(), false);
    for (var json : args) {
      var read = converter.toConnectData("topic", json.getBytes(StandardCharsets.UTF_8));
      System.out.println(read.schema().name() + " " + read.value());
    }
  }
}
