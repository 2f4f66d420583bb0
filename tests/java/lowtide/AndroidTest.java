package lowtide;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Collections.singleton;
import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.Scanner;
import java.util.Set;
import java.util.TreeSet;
import org.junit.Test;

/** What Android asks of the jar and the library, as far as it shows without Android. */
public class AndroidTest {
    /** Runs a program, and returns what a pattern's group matches in its output. */
    private static Set<String> find(String pattern, String... command) throws IOException, InterruptedException {
        Process process = new ProcessBuilder(command).start();
        Set<String> found = new TreeSet<>();
        try (Scanner output = new Scanner(process.getInputStream(), UTF_8.name())) {
            while (output.findWithinHorizon(pattern, 0) != null)
                found.add(output.match().group(1));
        }
        assertEquals(0, process.waitFor());
        return found;
    }

    /** Android 7 has these packages. It lacks others of Java 8, such as java.nio.file and java.time. */
    @Test
    public void usesOnlyPackagesThatAndroidHas() throws IOException, InterruptedException {
        assertEquals("[java.io, java.lang, java.nio, java.nio.charset, java.util, java.util.logging]",
                     find("-> +(\\S+) +java\\.", "jdeps", "build/java/lowtide.jar").toString());
    }

    @Test
    public void theLibraryIsAlignedForPagesOf16Kb() throws IOException, InterruptedException {
        assertEquals(singleton("0x4000"), find("LOAD.* (\\S+)\n", "readelf", "-lW", "build/liblowtide_jni.so"));
    }

    @Test
    public void theLibraryExportsOnlyItsEntryPoint() throws IOException, InterruptedException {
        assertEquals(singleton("JNI_OnLoad"), find(" T (\\S+)", "nm", "-D", "build/liblowtide_jni.so"));
    }
}
