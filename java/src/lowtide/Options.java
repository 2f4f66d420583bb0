package lowtide;

import java.io.File;

/** The settings with which a session is opened. Each method returns this object. */
public final class Options {
    /** As a budget: the smallest that works. */
    public static final long SMALLEST = -1;

    /** How activations and weights are kept. The constants are in the order of {@code lt_precision}. */
    public enum Precision { OF_MODEL, FP32, BF16, FP16 }

    long budgetBytes;
    long reservedBytes;
    int threads;
    File spillDirectory;
    Precision precision = Precision.OF_MODEL;

    /** Starts with every setting at its default. */
    public Options() {}

    /** Sets the most memory that the session holds at once. The default is all that the system has free. */
    public Options budget(long bytes) {
        if (bytes <= 0 && bytes != SMALLEST)
            throw new IllegalArgumentException("a budget must be positive, and this one is " + bytes);
        budgetBytes = bytes;
        return this;
    }

    /** Sets aside a part of the budget for what the session does not count: your buffers, and the library's code. */
    public Options reserve(long bytes) {
        reservedBytes = bytes;
        return this;
    }

    /** Sets the number of threads, the calling one included. The default is one for each core. */
    public Options threads(int count) {
        threads = count;
        return this;
    }

    /** Lets tensors that do not fit the budget go to an unnamed file in this directory. */
    public Options spillTo(File directory) {
        spillDirectory = directory;
        return this;
    }

    /** Sets the type in which activations and weights are kept. Inputs and outputs keep their own types. */
    public Options precision(Precision type) {
        precision = type;
        return this;
    }
}
