package lowtide;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Row-major elements in a direct buffer. The garbage collector owns the memory, so it outlives any session. */
public final class Tensor {
    private static final int MAX_RANK = 8;

    /** The type of the elements. */
    public final DataType type;

    final long[] shape;
    final ByteBuffer data;

    private Tensor(ByteBuffer data, DataType type, long[] shape) {
        this.data = data;
        this.type = type;
        this.shape = shape;
    }

    /** Returns a tensor of zeros. */
    public static Tensor allocate(DataType type, long... shape) {
        return wrap(Buffers.allocate(bytes(type, shape)), type, shape);
    }

    /**
     * Returns a tensor that shares the bytes from the buffer's position to its limit.
     *
     * @throws IllegalArgumentException unless the buffer is direct, in native byte order, aligned for the type, and
     *     exactly as large as the shape needs
     */
    public static Tensor wrap(ByteBuffer buffer, DataType type, long... shape) {
        Tensor tensor = new Tensor(Buffers.remainder(buffer, type), type, shape.clone());
        long bytes = bytes(type, tensor.shape);
        if (tensor.data.capacity() != bytes)
            throw new IllegalArgumentException(tensor + " takes " + bytes + " bytes, but the buffer has " +
                                               tensor.data.capacity() + " from its position to its limit");
        return tensor;
    }

    static Tensor atStartOf(ByteBuffer buffer, DataType type, long[] shape) {
        return new Tensor(Buffers.prefix(buffer, bytes(type, shape)), type, shape);
    }

    static long bytes(DataType type, long[] shape) {
        if (shape.length > MAX_RANK)
            throw new IllegalArgumentException("a tensor has at most " + MAX_RANK + " axes, not " + shape.length);
        long bytes = type.bytes;
        for (long size : shape) {
            if (size < 0 || (size > 0 && bytes > Long.MAX_VALUE / size))
                throw new IllegalArgumentException("no tensor has the shape " + Arrays.toString(shape));
            bytes *= size;
        }
        return bytes;
    }

    /** Returns the size of each axis. */
    public long[] shape() {
        return shape.clone();
    }

    /** Returns a new view of the elements, in native byte order, with its position at the first. */
    public ByteBuffer buffer() {
        return data.duplicate().order(ByteOrder.nativeOrder());
    }

    @Override
    public String toString() {
        return type + " " + Arrays.toString(shape);
    }
}
