package lowtide;

/** A failure that the library reports, with the library's message. The session can be used again after it. */
public final class LowtideException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The kinds of failure, in the order of {@code lt_status}. */
    public enum Status {
        /** No memory, a full disk, or a file that cannot be opened. */
        SYSTEM,
        /** The call itself is wrong. */
        USAGE,
        /** A model or an input cannot be used. */
        DATA,
        /** The budget is too small. */
        BUDGET,
        /** The run was cancelled. */
        CANCELLED
    }

    /** The kind of failure. */
    public final Status status;

    /** For {@link Status#BUDGET}, the smallest budget that works, if the library got far enough to know; else 0. */
    public final long minBytes;

    LowtideException(Status status, String message, long minBytes) {
        super(message);
        this.status = status;
        this.minBytes = minBytes;
    }
}
