# The native library finds these by name.
-keep class edgesift.Native { native <methods>; }
-keep class edgesift.EdgesiftException { <init>(java.lang.String); }
-keep class edgesift.EventList { public void add(...); }
-keep interface edgesift.Filter$Files { *; }
-keepclassmembers class * implements edgesift.Filter$Files { public byte[] read(java.lang.String); }
# Protobuf's lite runtime finds fields by name.
-keepclassmembers class edgesift.v1.* extends com.google.protobuf.GeneratedMessageLite { <fields>; }
