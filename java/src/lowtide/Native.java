package lowtide;

import java.nio.ByteBuffer;
import java.util.logging.Logger;

/** The functions of java/jni, which trust their arguments. Paths are C strings, and buffers are direct. */
final class Native {
    static {
        System.loadLibrary("lowtide_jni");
    }

    /** What a run calls, on the thread that runs it. */
    interface Run {
        boolean progress(double done);

        ByteBuffer allocate(int output, long bytes);
    }

    private Native() {}

    static native long address(ByteBuffer buffer);

    /** Opens `path`, or `model` if that is null. Every output starts out allocated by its run. */
    static native long open(byte[] path, ByteBuffer model, long budgetBytes, long reservedBytes, int threads,
                            byte[] spillDirectory, int precision);

    /** Closes the session's stream too. */
    static native void close(long session);

    /** Returns null past the last. */
    static native TensorInfo declaration(long session, boolean output, int index);

    static native void bindInputMemory(long session, int input, int type, long[] shape, ByteBuffer data);

    static native void bindInputFile(long session, int input, byte[] path);

    static native void bindInputShape(long session, int input, long[] shape);

    static native void bindOutputMemory(long session, int output, ByteBuffer data);

    static native void bindOutputFile(long session, int output, byte[] path);

    static native void dropOutput(long session, int output);

    static native Plan plan(long session);

    static native void run(long session, Run run);

    static native TensorInfo result(long session, int output);

    static native void rest(long session);

    /** The arrays have an entry for each input, whose shape is null if it is not streamed. */
    static native Plan planStream(long session, int[] axes, int[] types, long[][] shapes);

    static native void openStream(long session, int[] axes, int[] types, long[][] shapes);

    static native void closeStream(long session);

    static native void push(long session, ByteBuffer[] data, long[] frames);

    /** Returns true once the recording has ended. */
    static native boolean flush(long session);

    static native void reset(long session);

    /** Describes an output's completed frames, with time as the first axis. Returns null if there are none. */
    static native TensorInfo frames(long session, int output);

    static native void copyFrames(long session, int output, ByteBuffer target);

    /** C calls this to throw. */
    private static void fail(int status, byte[] message, long minBytes) {
        throw new LowtideException(LowtideException.Status.values()[status - 1], Utf8.decode(message), minBytes);
    }

    /** C calls this about something that is allowed but unwise. On Android it ends up in logcat. */
    private static void warn(byte[] message) {
        Logger.getLogger("lowtide").warning(Utf8.decode(message));
    }
}
