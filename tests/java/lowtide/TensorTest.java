package lowtide;

import static lowtide.DataType.FLOAT32;
import static lowtide.Fixtures.assertRefused;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.junit.Test;

public class TensorTest {
    private static ByteBuffer direct(int bytes) {
        return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
    }

    private static void assertNotWrapped(String words, ByteBuffer buffer, long... shape) {
        assertRefused(IllegalArgumentException.class, words, () -> Tensor.wrap(buffer, FLOAT32, shape));
    }

    @Test
    public void sharesTheBytesBetweenPositionAndLimit() {
        ByteBuffer buffer = direct(16);
        buffer.position(4).limit(12);
        long[] shape = {2};
        Tensor tensor = Tensor.wrap(buffer, FLOAT32, shape);
        shape[0] = 1000;
        tensor.shape()[0] = 1000;
        tensor.buffer().getFloat();
        buffer.clear();
        buffer.asFloatBuffer().put(new float[] {1, 2, 3, 4});
        assertArrayEquals(new float[] {2, 3}, Fixtures.values(tensor), 0);
        assertArrayEquals(new long[] {2}, tensor.shape());
    }

    @Test
    public void refusesBuffersThatCWouldMisread() {
        assertNotWrapped("not direct", ByteBuffer.allocate(8).order(ByteOrder.nativeOrder()), 2);
        assertNotWrapped("BIG_ENDIAN", ByteBuffer.allocateDirect(8), 2);
        assertNotWrapped("takes 12 bytes, but the buffer has 8", direct(8), 3);
        assertNotWrapped("takes 4 bytes, but the buffer has 8", direct(8), 1);
        ByteBuffer shifted = direct(9);
        shifted.get();
        assertNotWrapped("not aligned", shifted, 2);
    }

    @Test
    public void bytesHaveNoOrder() {
        assertEquals(3, Tensor.wrap(ByteBuffer.allocateDirect(3), DataType.UINT8, 3).buffer().remaining());
    }

    @Test
    public void refusesImpossibleShapes() {
        assertNotWrapped("no tensor has", direct(8), -1, -2);
        assertNotWrapped("no tensor has", direct(0), 1L << 32, 1L << 32);
        assertNotWrapped("at most 8 axes", direct(4), 1, 1, 1, 1, 1, 1, 1, 1, 1);
        assertRefused(IllegalArgumentException.class, "use a file", () -> Tensor.allocate(FLOAT32, 1 << 30));
    }
}
