package lowtide;

import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.nio.charset.StandardCharsets;

/** Text crosses to C as bytes, since JNI's own strings encode characters beyond the basic plane in another way. */
final class Utf8 {
    private static final int ESCAPE_LENGTH = 4;

    private Utf8() {}

    /** Returns a C string. Text that would arrive changed is refused, since it would name another file. */
    static byte[] encode(String text) {
        if (text.indexOf('\0') >= 0 || !StandardCharsets.UTF_8.newEncoder().canEncode(text))
            throw new IllegalArgumentException("a path cannot hold NUL or half of a surrogate pair: " + text);
        return (text + '\0').getBytes(StandardCharsets.UTF_8);
    }

    /** A model's names may hold any bytes. Those that are not UTF-8 are escaped, so that names stay distinct. */
    static String decode(byte[] bytes) {
        CharsetDecoder decoder = StandardCharsets.UTF_8.newDecoder();
        ByteBuffer rest = ByteBuffer.wrap(bytes);
        CharBuffer text = CharBuffer.allocate(ESCAPE_LENGTH * bytes.length);
        while (decoder.decode(rest, text, true).isError())
            text.put(String.format("\\x%02x", rest.get()));
        return new String(text.array(), 0, text.position());
    }
}
