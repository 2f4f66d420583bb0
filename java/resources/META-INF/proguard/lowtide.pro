# The JNI library finds these by their names.
-keep class lowtide.Native { *; }
-keep interface lowtide.Native$Run { *; }
-keep class lowtide.Plan { <init>(...); }
-keep class lowtide.TensorInfo { <init>(...); }
