package lowtide;

import java.io.Closeable;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * Takes a recording a few frames at a time, and gives each frame of the outputs as soon as it is complete. Joined,
 * those equal one run over the whole recording.
 *
 * <p>Frames follow one another in memory. So the tensors that go in and out have time as their first axis, wherever the
 * model has it, and then the model's other axes.
 */
public final class Stream implements Closeable {
    /** Gets completed frames, on the thread that pushes or flushes. */
    public interface Receiver {
        /** Takes one or more frames of an output. The next call overwrites their buffer. */
        void receive(String output, Tensor frames);
    }

    /** An input that is pushed. */
    public static final class Input {
        final String name;
        final DataType type;
        final int axis;
        final long[] shape;

        /** `shape` is that of the largest push, in the model's order of axes, and `axis` is its time axis. */
        public Input(String name, DataType type, int axis, long... shape) {
            this.name = name;
            this.type = Objects.requireNonNull(type);
            this.axis = axis;
            this.shape = shape.clone();
            if (axis < 0 || axis >= shape.length)
                throw new IllegalArgumentException(Arrays.toString(shape) + " has no axis " + axis);
        }

        /** Returns a tensor of zeros for a push of this many frames. */
        public Tensor allocate(long frames) {
            return Tensor.allocate(type, shapeOfPush(frames));
        }

        long[] shapeOfPush(long frames) {
            long[] pushed = shape.clone();
            System.arraycopy(shape, 0, pushed, 1, axis);
            pushed[0] = frames;
            return pushed;
        }

        long countFrames(Tensor tensor) {
            long frames = tensor.shape.length == 0 ? 1 : tensor.shape[0];
            if (tensor.type != type || !Arrays.equals(tensor.shape, shapeOfPush(frames)))
                throw new IllegalArgumentException("'" + name + "' takes " + type +
                                                   " frames with time first, such as " +
                                                   Arrays.toString(shapeOfPush(shape[axis])) + ", not " + tensor);
            return frames;
        }
    }

    /** The streamed inputs, and their description for C, which has an entry for each of the model's inputs. */
    static final class Request {
        final Input[] streamed;
        final int[] indices;
        final int[] axes;
        final int[] types;
        final long[][] shapes;

        Request(List<TensorInfo> inputs, Input[] listed) {
            streamed = listed.clone();
            indices = new int[streamed.length];
            axes = new int[inputs.size()];
            types = new int[inputs.size()];
            shapes = new long[inputs.size()][];
            for (int i = 0; i < streamed.length; i++) {
                int index = Session.indexOf(streamed[i].name, inputs);
                if (shapes[index] != null)
                    throw new IllegalArgumentException("'" + streamed[i].name + "' is listed twice");
                indices[i] = index;
                axes[index] = streamed[i].axis;
                types[index] = streamed[i].type.ordinal();
                shapes[index] = streamed[i].shape;
            }
        }
    }

    final Request request;
    private final Session session;
    private final Receiver receiver;

    // The library's own frames are freed with the stream, so a receiver that kept them would read freed memory.
    private ByteBuffer copy = Buffers.allocate(0);

    Stream(Session session, Receiver receiver, Request request) {
        this.session = session;
        this.receiver = Objects.requireNonNull(receiver);
        this.request = request;
    }

    /** Appends frames: a tensor for each input, in the order in which the stream was opened with them. */
    public void push(Tensor... tensors) {
        if (tensors.length != request.streamed.length)
            throw new IllegalArgumentException("a push takes a tensor for each of the " + request.streamed.length +
                                               " streamed inputs, not " + tensors.length);
        ByteBuffer[] data = new ByteBuffer[request.shapes.length];
        long[] frames = new long[data.length];
        for (int i = 0; i < tensors.length; i++) {
            Tensor tensor = tensors[i];
            frames[request.indices[i]] = request.streamed[i].countFrames(tensor);
            data[request.indices[i]] = tensor.data;
        }
        synchronized (session) {
            long handle = session.handleFor(this);
            Native.push(handle, data, frames);
            deliverFrames(handle);
        }
    }

    /** Ends the recording, and delivers its remaining frames. The next push begins a new one. */
    public void flush() {
        synchronized (session) {
            long handle = session.handleFor(this);
            boolean done = false;
            while (!done) {
                done = Native.flush(handle);
                deliverFrames(handle);
            }
        }
    }

    /** Forgets the recording, so that the next push begins a new one. */
    public void reset() {
        synchronized (session) {
            Native.reset(session.handleFor(this));
        }
    }

    /** Gives the stream's memory back, and does not flush. Closing again does nothing. */
    @Override
    public void close() {
        session.closeStream(this);
    }

    private void deliverFrames(long handle) {
        for (int output = 0; output < session.outputs().size(); output++) {
            TensorInfo frames = Native.frames(handle, output);
            if (frames == null)
                continue;
            long[] shape = frames.shape();
            long bytes = Tensor.bytes(frames.type, shape);
            if (copy.capacity() < bytes)
                copy = Buffers.allocate(bytes);
            Native.copyFrames(handle, output, copy);
            session.deliver(receiver, output, Tensor.atStartOf(copy, frames.type, shape));
        }
    }
}
