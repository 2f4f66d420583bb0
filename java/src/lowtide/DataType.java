package lowtide;

/** The type of a tensor's elements. The constants are in the order of {@code lt_dtype}. */
public enum DataType {
    FLOAT32(4),
    FLOAT64(8),
    FLOAT16(2),
    BFLOAT16(2),
    INT8(1),
    INT16(2),
    INT32(4),
    INT64(8),
    UINT8(1),
    UINT16(2),
    UINT32(4),
    UINT64(8),
    BOOL(1);

    /** The size of one element. */
    public final int bytes;

    DataType(int bytes) {
        this.bytes = bytes;
    }
}
