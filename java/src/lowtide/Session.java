package lowtide;

import java.io.Closeable;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs an ONNX model inside a memory budget. Bind its inputs, run it as often as you like, and close it.
 *
 * <p>Any thread may call a session, and the calls take turns. A binding lasts until the next one for the same tensor.
 * Failures of the library are a {@link LowtideException}.
 */
public final class Session implements Closeable {
    /** Follows a run, on the thread that runs it. */
    public interface Progress {
        /** Gets the share of the work that is done, at most every 10 ms. Returning false cancels the run. */
        boolean advanced(double done);
    }

    private final List<TensorInfo> inputs;
    private final List<TensorInfo> outputs;

    // C holds the addresses of these buffers, so they must stay reachable.
    private ByteBuffer model;
    private final ByteBuffer[] inputBuffers;
    private final ByteBuffer[] outputBuffers;

    private long handle;
    private Stream stream;
    private boolean inCallback;
    private volatile boolean cancelled;
    private volatile boolean closing;

    /** Opens a model's file. The weights stay there, and are read a part at a time. */
    public Session(File model, Options options) {
        this(path(model), null, options);
    }

    /**
     * Opens a model in a direct buffer, such as a mapped asset, from its position to its limit. The buffer lies outside
     * the budget, and must stay unchanged until the session is closed.
     */
    public Session(ByteBuffer model, Options options) {
        this(null, Buffers.remainder(model, DataType.UINT8), options);
    }

    private Session(byte[] path, ByteBuffer model, Options options) {
        byte[] spill = options.spillDirectory == null ? null : path(options.spillDirectory);
        this.model = model;
        handle = Native.open(path, model, options.budgetBytes, options.reservedBytes, options.threads, spill,
                             options.precision.ordinal());
        inputs = declarations(false);
        outputs = declarations(true);
        inputBuffers = new ByteBuffer[inputs.size()];
        outputBuffers = new ByteBuffer[outputs.size()];
    }

    /** Returns the model's inputs, in its order. */
    public List<TensorInfo> inputs() {
        return inputs;
    }

    /** Returns the model's outputs, in its order. */
    public List<TensorInfo> outputs() {
        return outputs;
    }

    /** Runs read the tensor where it lies. It may have another numeric type than the model declares. */
    public synchronized void bindInput(String name, Tensor tensor) {
        int input = indexOf(name, inputs);
        Native.bindInputMemory(idleHandle(), input, tensor.type.ordinal(), tensor.shape, tensor.data);
        inputBuffers[input] = tensor.data;
    }

    /** Runs read a .npy file, a part at a time. */
    public synchronized void bindInput(String name, File file) {
        int input = indexOf(name, inputs);
        Native.bindInputFile(idleHandle(), input, path(file));
        inputBuffers[input] = null;
    }

    /** Gives only an input's shape, which is enough for {@link #plan()}. */
    public synchronized void bindShape(String name, long... shape) {
        int input = indexOf(name, inputs);
        Native.bindInputShape(idleHandle(), input, shape);
        inputBuffers[input] = null;
    }

    /**
     * Runs write the output into this direct buffer, from its position on, and fail if it would pass the limit. Without
     * a binding, each run allocates a new buffer.
     */
    public synchronized void bindOutput(String name, ByteBuffer buffer) {
        int output = indexOf(name, outputs);
        if (buffer.isReadOnly())
            throw new IllegalArgumentException("the buffer for '" + name + "' is read-only");
        ByteBuffer view = Buffers.remainder(buffer, outputs.get(output).type);
        Native.bindOutputMemory(idleHandle(), output, view);
        outputBuffers[output] = view;
    }

    /** Runs write the output to a .npy file, which appears only once it is complete. */
    public synchronized void bindOutput(String name, File file) {
        int output = indexOf(name, outputs);
        Native.bindOutputFile(idleHandle(), output, path(file));
        outputBuffers[output] = null;
    }

    /** Runs and streams leave the output out. */
    public synchronized void dropOutput(String name) {
        int output = indexOf(name, outputs);
        Native.dropOutput(idleHandle(), output);
        outputBuffers[output] = null;
    }

    /** Plans a run with the present bindings, and runs nothing. */
    public synchronized Plan plan() {
        return Native.plan(idleHandle());
    }

    /** Plans a stream, and does not open it. */
    public synchronized Plan plan(Stream.Input... streamed) {
        Stream.Request request = new Stream.Request(inputs, streamed);
        return Native.planStream(idleHandle(), request.axes, request.types, request.shapes);
    }

    /** Runs the model, and returns by name the outputs that are neither dropped nor bound to a file. */
    public Map<String, Tensor> run() {
        return run(null);
    }

    /**
     * As {@link #run()}. An exception from `progress` ends the run and passes through. Interrupting the thread cancels
     * the run, as {@link #cancel} and {@link #close} do.
     */
    public synchronized Map<String, Tensor> run(Progress progress) {
        long session = idleHandle();
        Run run = new Run(progress);
        cancelled = false;
        inCallback = true;
        try {
            Native.run(session, run);
        } finally {
            inCallback = false;
        }
        return run.results();
    }

    /** Has the run that is in progress fail with {@code CANCELLED}. It does not wait, and affects no later run. */
    public void cancel() {
        cancelled = true;
    }

    /**
     * Opens a live stream, which takes all its memory at once. Inputs that are not listed keep their bindings. The
     * session can do nothing else until the stream is closed.
     */
    public synchronized Stream stream(Stream.Receiver receiver, Stream.Input... streamed) {
        Stream opened = new Stream(this, receiver, new Stream.Request(inputs, streamed));
        Native.openStream(idleHandle(), opened.request.axes, opened.request.types, opened.request.shapes);
        stream = opened;
        return opened;
    }

    /** Gives the working memory back to the system until the next run, as {@code onTrimMemory} asks. */
    public synchronized void rest() {
        Native.rest(idleHandle());
    }

    /** Frees the session and its stream. A run on another thread is cancelled first. Closing again does nothing. */
    @Override
    public void close() {
        if (Thread.holdsLock(this))
            refuseInCallback();
        closing = true;
        synchronized (this) {
            if (handle != 0)
                Native.close(handle);
            handle = 0;
            stream = null;
            model = null;
            Arrays.fill(inputBuffers, null);
            Arrays.fill(outputBuffers, null);
        }
    }

    private void refuseInCallback() {
        if (inCallback)
            throw new IllegalStateException("a callback cannot use the session that calls it");
    }

    /** Returns the handle if `user` may use it now: the open stream, or else null. The caller holds the lock. */
    long handleFor(Stream user) {
        refuseInCallback();
        if (handle == 0)
            throw new IllegalStateException("the session is closed");
        if (user != stream)
            throw new IllegalStateException(user == null ? "the session has an open stream" : "the stream is closed");
        return handle;
    }

    private long idleHandle() {
        return handleFor(null);
    }

    void deliver(Stream.Receiver receiver, int output, Tensor frames) {
        inCallback = true;
        try {
            receiver.receive(outputs.get(output).name, frames);
        } finally {
            inCallback = false;
        }
    }

    synchronized void closeStream(Stream closed) {
        if (closed == stream) {
            Native.closeStream(handleFor(closed));
            stream = null;
        }
    }

    private List<TensorInfo> declarations(boolean output) {
        List<TensorInfo> all = new ArrayList<>();
        for (TensorInfo next; (next = Native.declaration(handle, output, all.size())) != null;)
            all.add(next);
        return Collections.unmodifiableList(all);
    }

    static int indexOf(String name, List<TensorInfo> tensors) {
        for (int i = 0; i < tensors.size(); i++)
            if (tensors.get(i).name.equals(name))
                return i;
        throw new IllegalArgumentException("'" + name + "' is not among " + tensors);
    }

    private static byte[] path(File file) {
        return Utf8.encode(file.getPath());
    }

    private final class Run implements Native.Run {
        private final Progress progress;
        private final ByteBuffer[] buffers = outputBuffers.clone();

        Run(Progress progress) {
            this.progress = progress;
        }

        @Override
        public boolean progress(double done) {
            boolean wanted = progress == null || progress.advanced(done);
            return wanted && !cancelled && !closing && !Thread.currentThread().isInterrupted();
        }

        @Override
        public ByteBuffer allocate(int output, long bytes) {
            buffers[output] = Buffers.allocate(bytes);
            return buffers[output];
        }

        Map<String, Tensor> results() {
            Map<String, Tensor> results = new LinkedHashMap<>();
            for (int i = 0; i < buffers.length; i++) {
                TensorInfo result = Native.result(handle, i);
                if (result != null) {
                    ByteBuffer buffer = buffers[i] == null ? Buffers.allocate(0) : buffers[i];
                    results.put(result.name, Tensor.atStartOf(buffer, result.type, result.shape()));
                }
            }
            return results;
        }
    }
}
