package lowtide;

/** What a run or a stream will take. For a stream, the time is that of one chunk. */
public final class Plan {
    /** The session's budget. */
    public final long budgetBytes;

    /** The peak that is promised, with the reserved bytes. */
    public final long plannedBytes;

    /** The smallest budget that works. */
    public final long minBytes;

    /** The size of the spill file. */
    public final long spillBytes;

    /** The frames that a stream computes at once. Pushes of this size are the cheapest. It is 0 for a run. */
    public final long chunkFrames;

    /** The most frames of input by which a stream's outputs lag behind. It is 0 for a run. */
    public final long delayFrames;

    /** The time that the cost model expects. */
    public final double estimatedSeconds;

    /** The report that {@code lowtide plan --json} prints. */
    public final String json;

    private final String text;

    Plan(long budgetBytes, long plannedBytes, long minBytes, long spillBytes, long chunkFrames, long delayFrames,
         double estimatedSeconds, byte[] json, byte[] text) {
        this.budgetBytes = budgetBytes;
        this.plannedBytes = plannedBytes;
        this.minBytes = minBytes;
        this.spillBytes = spillBytes;
        this.chunkFrames = chunkFrames;
        this.delayFrames = delayFrames;
        this.estimatedSeconds = estimatedSeconds;
        this.json = Utf8.decode(json);
        this.text = Utf8.decode(text);
    }

    /** Returns the report that {@code lowtide plan} prints. */
    @Override
    public String toString() {
        return text;
    }
}
