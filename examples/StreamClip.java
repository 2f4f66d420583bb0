import java.io.File;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.util.Scanner;
import lowtide.DataType;
import lowtide.Options;
import lowtide.Session;
import lowtide.Stream;
import lowtide.Tensor;

/**
 * Takes a clip of 150 frames through the 3D video network, as they would come from a camera, in 24 MiB beyond the JVM's
 * own memory. The clip alone has 28 MiB, and running the network layer by layer takes 300 MiB. After `make java`:
 *
 * <pre>java -Djava.library.path=build -cp build/java/lowtide.jar:build/java/classes StreamClip
 * examples/video3d.onnx</pre>
 */
final class StreamClip {
    private static final long MIB = 1 << 20;
    private static final long LIMIT = 24 * MIB;
    // The budget counts neither the library's code, nor this program's buffers, nor the classes that the JVM loads.
    private static final long OUTSIDE_THE_SESSION = 8 * MIB;
    private static final int FRAMES = 150, FRAMES_IN_A_PUSH = 2, SIDE = 128, SQUARE = 16;

    private long framesOut;
    private float strongest;

    public static void main(String[] arguments) throws IOException {
        long before = residentBytes("VmRSS:");
        StreamClip clip = new StreamClip();
        clip.play(new File(arguments[0]));
        long growth = residentBytes("VmHWM:") - before;
        System.out.printf("%d frames came out, and their strongest feature is %.4f%n", clip.framesOut, clip.strongest);
        System.out.printf("the peak was %.1f MiB above the JVM's own memory%n", (double)growth / MIB);
        System.exit(growth <= LIMIT && clip.framesOut == FRAMES ? 0 : 1);
    }

    private void play(File model) {
        Options options = new Options().budget(LIMIT).reserve(OUTSIDE_THE_SESSION).threads(2);
        Stream.Input camera = new Stream.Input("clip", DataType.FLOAT32, 2, 1, 3, FRAMES_IN_A_PUSH, SIDE, SIDE);
        Tensor frames = camera.allocate(FRAMES_IN_A_PUSH);
        try (Session session = new Session(model, options); Stream stream = session.stream(this::watch, camera)) {
            for (int time = 0; time < FRAMES; time += FRAMES_IN_A_PUSH) {
                film(time, frames.buffer().asFloatBuffer());
                stream.push(frames);
            }
            stream.flush();
        }
    }

    /** Draws a bright square that crosses a dark picture. */
    private static void film(int start, FloatBuffer pixels) {
        for (int time = start; time < start + FRAMES_IN_A_PUSH; time++) {
            int corner = time * (SIDE - SQUARE) / FRAMES;
            for (int i = 0; i < 3 * SIDE * SIDE; i++) {
                int x = i % SIDE - corner, y = i / SIDE % SIDE - corner;
                pixels.put(x >= 0 && x < SQUARE && y >= 0 && y < SQUARE ? 1 : 0);
            }
        }
    }

    private void watch(String output, Tensor features) {
        framesOut += features.shape()[0];
        for (FloatBuffer values = features.buffer().asFloatBuffer(); values.hasRemaining();)
            strongest = Math.max(strongest, values.get());
    }

    /** Reads a figure that Linux and Android keep: the memory that is resident now, or its peak. */
    private static long residentBytes(String key) throws IOException {
        try (Scanner status = new Scanner(new File("/proc/self/status"), "UTF-8")) {
            status.findWithinHorizon(key, 0);
            return status.nextLong() * 1024;
        }
    }
}
