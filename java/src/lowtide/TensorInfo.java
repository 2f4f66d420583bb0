package lowtide;

import java.util.Arrays;

/** An input or an output, as the model declares it. */
public final class TensorInfo {
    /** The name. A byte that is not part of valid UTF-8 appears as {@code \xNN}. */
    public final String name;

    /** The type of the elements. */
    public final DataType type;

    private final long[] shape;

    TensorInfo(byte[] name, int type, long[] shape) {
        this.name = Utf8.decode(name);
        this.type = DataType.values()[type];
        this.shape = shape;
    }

    /** Returns the sizes, with -1 for one that is dynamic, or null if the model declares no rank. */
    public long[] shape() {
        return shape == null ? null : shape.clone();
    }

    @Override
    public String toString() {
        return name + ": " + type + " " + Arrays.toString(shape);
    }
}
