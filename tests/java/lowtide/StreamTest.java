package lowtide;

import static lowtide.DataType.FLOAT32;
import static lowtide.Fixtures.assertFails;
import static lowtide.Fixtures.assertRefused;
import static lowtide.Fixtures.matrix;
import static lowtide.Fixtures.values;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.After;
import org.junit.Test;

public class StreamTest {
    private static final Stream.Input A = new Stream.Input("a", FLOAT32, 1, 2, 3);
    private static final Stream.Input B = new Stream.Input("b", FLOAT32, 1, 2, 3);

    private final Session session = Fixtures.arithmetic(new Options());
    private final List<String> received = new ArrayList<>();
    private Tensor latest;

    private void receive(String output, Tensor frames) {
        received.add(output + " " + frames + " " + Arrays.toString(values(frames)));
        latest = frames;
    }

    @After
    public void close() {
        session.close();
    }

    @Test
    public void takesInputsInItsOwnOrderAndLeavesOutDroppedOutputs() {
        session.dropOutput("product");
        try (Stream stream = session.stream(this::receive, B, A)) {
            stream.push(matrix(3, 1, 1, 1, 1, 1, 1), matrix(3, 1, 2, 3, 4, 5, 6));
            stream.flush();
        }
        assertEquals("[difference FLOAT32 [3, 2] [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]]", received.toString());
    }

    @Test
    public void refusesWrongFrames() {
        Class<IllegalArgumentException> wrong = IllegalArgumentException.class;
        assertRefused(wrong, "listed twice", () -> session.stream(this::receive, A, A));
        assertRefused(wrong, "no axis 2", () -> new Stream.Input("a", FLOAT32, 2, 2, 3));
        assertFails(LowtideException.Status.USAGE, "'b'", () -> session.stream(this::receive, A));
        Stream stream = session.stream(this::receive, A, B);
        Tensor good = A.allocate(3);
        assertRefused(wrong, "each of the 2", () -> stream.push(good));
        assertRefused(wrong, "time first", () -> stream.push(good, Tensor.allocate(FLOAT32, 2, 3)));
        assertRefused(wrong, "not UINT8", () -> stream.push(good, Tensor.allocate(DataType.UINT8, 3, 2)));
        assertRefused(wrong, "time first", () -> stream.push(good, Tensor.allocate(FLOAT32)));
        assertFails(LowtideException.Status.USAGE, "frames", () -> stream.push(A.allocate(4), B.allocate(4)));
        assertEquals(0, received.size());
    }

    @Test
    public void nothingIsUsedAfterItIsClosed() {
        Stream first = session.stream(this::receive, A, B);
        assertRefused(IllegalStateException.class, "open stream", session::run);
        first.close();
        Stream second = session.stream(this::receive, A, B);
        first.close();
        assertRefused(IllegalStateException.class, "stream is closed", first::flush);
        second.push(matrix(1, 2, 3), matrix(1, 4, 5));
        session.close();
        assertRefused(IllegalStateException.class, "session is closed", second::reset);
        second.close();
        assertArrayEquals(new float[] {8, 15}, values(latest), 0);
    }

    @Test
    public void aReceiverCannotCloseTheSession() {
        Stream stream = session.stream((output, frames) -> session.close(), A, B);
        assertRefused(IllegalStateException.class, "callback", () -> stream.push(A.allocate(1), B.allocate(1)));
        stream.reset();
    }

    @Test
    public void framesOfAVideoEqualThoseOfOneRun() {
        int frames = 150, pixels = 128 * 128, features = 32 * 32;
        Tensor clip = Tensor.allocate(DataType.UINT8, 1, 3, frames, 128, 128);
        byte[] noise = new byte[3 * frames * pixels];
        new Random(0).nextBytes(noise);
        clip.buffer().put(noise);
        Stream.Input camera = new Stream.Input("clip", DataType.UINT8, 2, 1, 3, 1, 128, 128);
        try (Session video = new Session(SessionTest.VIDEO, new Options().budget(24 << 20))) {
            video.bindInput("clip", clip);
            FloatBuffer whole = video.run().get("features").buffer().asFloatBuffer();
            assertEquals(12, video.plan(camera).delayFrames);

            FloatBuffer joined = FloatBuffer.allocate(whole.remaining());
            try (Stream stream = video.stream((output, piece) -> joined.put(piece.buffer().asFloatBuffer()), camera)) {
                Tensor frame = camera.allocate(1);
                stream.push(frame);
                stream.reset();
                for (int t = 0; t < frames; t++) {
                    ByteBuffer planes = frame.buffer();
                    for (int c = 0; c < 3; c++)
                        planes.put(noise, (c * frames + t) * pixels, pixels);
                    stream.push(frame);
                }
                stream.flush();
            }
            assertEquals(0, joined.remaining());
            for (int i = 0; i < whole.capacity(); i += 97) {
                int c = i / features / frames, t = i / features % frames;
                assertEquals(whole.get(i), joined.get((t * 64 + c) * features + i % features), 1e-2);
            }
        }
    }
}
