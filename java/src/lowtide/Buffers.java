package lowtide;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** The checks that a buffer passes before C gets its address. */
final class Buffers {
    private Buffers() {}

    static ByteBuffer allocate(long bytes) {
        if (bytes > Integer.MAX_VALUE)
            throw new IllegalArgumentException("a buffer cannot hold " + bytes + " bytes; use a file or a stream");
        return ByteBuffer.allocateDirect((int)bytes).order(ByteOrder.nativeOrder());
    }

    /** Returns a view from the position to the limit, which later changes of those two do not affect. */
    static ByteBuffer remainder(ByteBuffer buffer, DataType type) {
        if (!buffer.isDirect())
            throw new IllegalArgumentException("the buffer is not direct; use ByteBuffer.allocateDirect");
        if (type.bytes > 1 && buffer.order() != ByteOrder.nativeOrder())
            throw new IllegalArgumentException("the buffer is " + buffer.order() +
                                               "; call order(ByteOrder.nativeOrder()) before you fill it");
        ByteBuffer view = buffer.slice().order(ByteOrder.nativeOrder());
        if (view.hasRemaining() && Native.address(view) % type.bytes != 0)
            throw new IllegalArgumentException("the buffer's position is not aligned for " + type);
        return view;
    }

    static ByteBuffer prefix(ByteBuffer buffer, long bytes) {
        ByteBuffer view = buffer.duplicate();
        Buffer bounds = view; // Java 8 and older releases of Android lack ByteBuffer's own limit().
        bounds.limit((int)bytes);
        return view.slice().order(ByteOrder.nativeOrder());
    }
}
