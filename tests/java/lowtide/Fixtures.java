package lowtide;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import org.junit.function.ThrowingRunnable;

/** Small ONNX models, written field by field, and the assertions that the tests share. */
final class Fixtures {
    private static final int VARINT = 0, BYTES = 2;

    private Fixtures() {}

    private static byte[] join(byte[]... parts) {
        ByteArrayOutputStream all = new ByteArrayOutputStream();
        for (byte[] part : parts)
            all.write(part, 0, part.length);
        return all.toByteArray();
    }

    private static byte[] varint(int value) {
        return value < 128 ? new byte[] {(byte)value} : join(new byte[] {(byte)(value | 128)}, varint(value >> 7));
    }

    private static byte[] number(int field, int value) {
        return join(varint(field << 3 | VARINT), varint(value));
    }

    private static byte[] message(int field, byte[]... parts) {
        byte[] body = join(parts);
        return join(varint(field << 3 | BYTES), varint(body.length), body);
    }

    static byte[] utf8(String text) {
        return text.getBytes(UTF_8);
    }

    /** Declares float32 of the shape [2, time]. */
    private static byte[] declare(int field, byte[] name) {
        byte[] shape = message(2, message(1, number(1, 2)), message(1, message(2, utf8("time"))));
        return message(field, message(1, name), message(2, message(1, number(1, 1), shape)));
    }

    private static byte[] node(String operator, byte[] a, byte[] b, byte[] result) {
        return message(1, message(1, a), message(1, b), message(2, result), message(4, utf8(operator)));
    }

    /** Returns a model with the inputs a and b, and the outputs a - b and a * b, under these four names. */
    static byte[] arithmetic(byte[] a, byte[] b, byte[] difference, byte[] product) {
        byte[] graph = message(7, node("Sub", a, b, difference), node("Mul", a, b, product), declare(11, a),
                               declare(11, b), declare(12, difference), declare(12, product));
        return join(number(1, 8), graph, message(8, number(2, 17)));
    }

    static Session open(byte[] model, Options options) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(model.length);
        buffer.duplicate().put(model);
        return new Session(buffer, options);
    }

    static Session arithmetic(Options options) {
        return open(arithmetic(utf8("a"), utf8("b"), utf8("difference"), utf8("product")), options);
    }

    static Tensor matrix(int rows, float... values) {
        Tensor tensor = Tensor.allocate(DataType.FLOAT32, rows, values.length / rows);
        tensor.buffer().asFloatBuffer().put(values);
        return tensor;
    }

    static float[] values(Tensor tensor) {
        FloatBuffer buffer = tensor.buffer().asFloatBuffer();
        float[] values = new float[buffer.remaining()];
        buffer.get(values);
        return values;
    }

    static <T extends Throwable> T assertRefused(Class<T> type, String words, ThrowingRunnable call) {
        T thrown = assertThrows(type, call);
        assertTrue(thrown.getMessage(), thrown.getMessage().contains(words));
        return thrown;
    }

    static LowtideException assertFails(LowtideException.Status status, String words, ThrowingRunnable call) {
        LowtideException thrown = assertRefused(LowtideException.class, words, call);
        assertEquals(status, thrown.status);
        return thrown;
    }
}
