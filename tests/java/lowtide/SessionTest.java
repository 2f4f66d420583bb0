package lowtide;

import static lowtide.Fixtures.assertFails;
import static lowtide.Fixtures.assertRefused;
import static lowtide.Fixtures.matrix;
import static lowtide.Fixtures.utf8;
import static lowtide.Fixtures.values;
import static lowtide.LowtideException.Status.BUDGET;
import static lowtide.LowtideException.Status.CANCELLED;
import static lowtide.LowtideException.Status.DATA;
import static lowtide.LowtideException.Status.SYSTEM;
import static lowtide.LowtideException.Status.USAGE;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Collections;
import java.util.Map;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class SessionTest {
    static final File VIDEO = new File("examples/video3d.onnx");
    private static final float[] DIFFERENCE = {4, 4, 4, 4}, PRODUCT = {5, 12, 21, 32};
    private static final String ASTRAL = "é潮\uD83C\uDF0A";

    @Rule public final TemporaryFolder folder = new TemporaryFolder();
    private final Session session = Fixtures.arithmetic(new Options().threads(2));
    private final Tensor a = matrix(2, 5, 6, 7, 8);

    @Before
    public void bind() {
        session.bindInput("a", a);
        session.bindInput("b", matrix(2, 1, 2, 3, 4));
    }

    @After
    public void close() {
        session.close();
    }

    private void assertStillRuns() {
        assertArrayEquals(DIFFERENCE, values(session.run().get("difference")), 0);
    }

    @Test
    public void declaresItsTensors() {
        assertEquals("[a: FLOAT32 [2, -1], b: FLOAT32 [2, -1]]", session.inputs().toString());
        assertEquals("product", session.outputs().get(1).name);
    }

    @Test
    public void keepsWhatItReadsAliveAndItsResultsOutliveIt() {
        System.gc();
        Map<String, Tensor> results = session.run();
        session.close();
        assertArrayEquals(new long[] {2, 2}, results.get("product").shape());
        assertArrayEquals(PRODUCT, values(results.get("product")), 0);
    }

    @Test
    public void usesBuffersInPlace() {
        Tensor room = Tensor.allocate(DataType.FLOAT32, 6);
        ByteBuffer rest = room.buffer();
        rest.getFloat();
        session.bindOutput("product", rest);
        a.buffer().putFloat(50);
        assertArrayEquals(new float[] {50, 12, 21, 32}, values(session.run().get("product")), 0);
        assertArrayEquals(new float[] {0, 50, 12, 21, 32, 0}, values(room), 0);
    }

    @Test
    public void everyTypeHasItsNumberInC() {
        byte[][] threes = {{0, 0, 0x40, 0x40}, {0, 0, 0, 0, 0, 0, 8, 0x40}, {0, 0x42}, {0x40, 0x40}};
        session.bindInput("b", matrix(2, 1, 1));
        for (DataType type : DataType.values()) {
            Tensor tensor = Tensor.allocate(type, 2, 1);
            boolean real = type.ordinal() < threes.length;
            ByteBuffer bytes = tensor.buffer();
            for (int i = 0; i < type.bytes; i++)
                bytes.put(real ? threes[type.ordinal()][i] : -1);
            session.bindInput("a", tensor);
            float largest = type == DataType.BOOL ? 1 : (float)(Math.pow(256, type.bytes) - 1);
            float expected = real ? 3 : type.name().startsWith("INT") ? -1 : largest;
            assertArrayEquals(type.name(), new float[] {expected, 0}, values(session.run().get("product")), 0);
        }
    }

    @Test
    public void runsEmptyTensors() {
        session.bindInput("a", matrix(2));
        session.bindInput("b", matrix(2));
        assertArrayEquals(new long[] {2, 0}, session.run().get("product").shape());
    }

    @Test
    public void refusesWrongBindings() {
        Class<IllegalArgumentException> wrong = IllegalArgumentException.class;
        assertRefused(wrong, "'c' is not among [a:", () -> session.bindInput("c", a));
        assertRefused(wrong, "read-only", () -> session.bindOutput("product", a.buffer().asReadOnlyBuffer()));
        assertRefused(wrong, "BIG_ENDIAN", () -> session.bindOutput("product", ByteBuffer.allocateDirect(16)));
        assertFails(USAGE, "at most 8 axes", () -> session.bindShape("a", new long[9]));
        session.bindOutput("product", matrix(1, 0, 0, 0).buffer());
        assertFails(USAGE, "product", session::run);
        session.bindOutput("product", a.buffer());
        assertFails(USAGE, "overlap", session::run);
        session.dropOutput("product");
        assertEquals(Collections.singleton("difference"), session.run().keySet());
        session.bindInput("a", matrix(4, 1, 2, 3, 4));
        assertFails(DATA, "'a'", session::run);
    }

    @Test
    public void namesAndPathsHoldAnyCharacter() throws IOException {
        File directory = folder.newFolder(ASTRAL), model = new File(directory, ASTRAL + ".onnx");
        File saved = new File(directory, ASTRAL + ".npy");
        Files.write(model.toPath(), Fixtures.arithmetic(utf8(ASTRAL), utf8("b"), new byte[] {-1}, new byte[] {-2}));
        try (Session named = new Session(model, new Options().spillTo(directory))) {
            named.bindInput(ASTRAL, a);
            named.bindInput("b", matrix(2, 1, 2, 3, 4));
            named.bindOutput("\\xff", saved);
            assertEquals(Collections.singleton("\\xfe"), named.run().keySet());
            assertTrue(saved.isFile());
            assertTrue(named.plan().toString().contains(ASTRAL));
        }
        session.bindInput("a", saved);
        assertArrayEquals(new float[] {4, 8, 12, 16}, values(session.run().get("product")), 0);
        assertFails(SYSTEM, ASTRAL + "!", () -> new Session(new File(directory, ASTRAL + "!"), new Options()));
    }

    @Test
    public void refusesPathsThatWouldNameAnotherFile() {
        assertRefused(IllegalArgumentException.class, "NUL", () -> session.bindOutput("product", new File("a\0b")));
        assertRefused(IllegalArgumentException.class, "surrogate", () -> session.bindInput("a", new File("\uD83C")));
    }

    @Test
    public void refusesWhatIsNoModel() {
        assertFails(DATA, "model", () -> Fixtures.open(utf8("not a model"), new Options()));
        assertRefused(LowtideException.class, "model", () -> Fixtures.open(new byte[0], new Options()));
        assertRefused(IllegalArgumentException.class, "positive", () -> new Options().budget(0));
    }

    @Test
    public void aRefusalNamesTheBudgetThatWorks() {
        long smallest;
        try (Session tight = new Session(VIDEO, new Options().budget(1 << 20).threads(1))) {
            smallest = assertFails(BUDGET, "budget", tight::plan).minBytes;
        }
        try (Session enough = new Session(VIDEO, new Options().budget(smallest).threads(1))) {
            Plan plan = enough.plan();
            assertEquals(smallest, plan.budgetBytes);
            assertEquals(smallest, plan.minBytes);
            assertTrue(1 << 20 < plan.plannedBytes && plan.plannedBytes <= smallest && plan.estimatedSeconds > 0);
            assertTrue(plan.json.replace(" ", "").contains("\"planned_bytes\":" + plan.plannedBytes));
        }
    }

    @Test
    public void aCancelledSessionRunsAgain() {
        assertFails(CANCELLED, "cancelled", () -> session.run(done -> false));
        assertFails(CANCELLED, "cancelled", () -> session.run(done -> {
            session.cancel();
            return true;
        }));
        Thread.currentThread().interrupt();
        assertFails(CANCELLED, "cancelled", session::run);
        assertTrue(Thread.interrupted());
        session.cancel();
        session.rest();
        assertStillRuns();
    }

    @Test
    public void exceptionsOfACallbackPassThrough() {
        assertRefused(ArithmeticException.class, "mine",
                      () -> session.run(done -> { throw new ArithmeticException("mine"); }));
        assertRefused(IllegalStateException.class, "callback", () -> session.run(done -> session.plan() != null));
        assertRefused(IllegalStateException.class, "callback", () -> session.run(done -> {
            session.close();
            return true;
        }));
        assertStillRuns();
    }

    @Test
    public void closingFromAnotherThreadCancelsTheRun() throws InterruptedException {
        Thread closer = new Thread(session::close);
        assertFails(CANCELLED, "cancelled", () -> session.run(done -> {
            closer.start();
            while (closer.getState() != Thread.State.BLOCKED)
                Thread.yield();
            return true;
        }));
        closer.join();
        assertRefused(IllegalStateException.class, "closed", session::run);
        assertRefused(IllegalStateException.class, "closed", () -> session.bindInput("a", a));
    }
}
