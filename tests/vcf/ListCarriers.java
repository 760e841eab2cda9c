import htsjdk.variant.variantcontext.Genotype;
import htsjdk.variant.variantcontext.VariantContext;
import htsjdk.variant.vcf.VCFFileReader;
import java.nio.file.Path;

/** Decodes every field of some VCFs with htsjdk, and prints the ID, END and copy number of each call. */
public class ListCarriers {
    public static void main(String[] paths) {
        for (String path : paths) {
            try (VCFFileReader reader = new VCFFileReader(Path.of(path), true)) {
                for (VariantContext line : reader) {
                    VariantContext record = line.fullyDecode(reader.getFileHeader(), false);
                    for (Genotype own : record.getGenotypesOrderedBy(reader.getFileHeader().getGenotypeSamples())) {
                        if (own.countAllele(record.getAlternateAllele(0)) > 0) {
                            Object copies = own.getAnyAttribute("CN");
                            System.out.println(record.getID() + " " + record.getEnd() + " " + copies);
                        }
                    }
                }
            }
        }
    }
}
